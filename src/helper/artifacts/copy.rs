//! Downloads one object on the user's machine, such as a stored log.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek};
use std::time::Duration;

use podreeve_engine::pod::transfer::TransferSpec;
use podreeve_model::manifest::{Location, SecretKey};

use super::{ArtifactTransfer, Error, keys};

/// A person is waiting, and the store's client would retry for half a minute.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Copies the object into a temporary file, and returns that at its start. `None` if there is no such object.
pub fn copy(location: &Location, secrets: BTreeMap<SecretKey, String>) -> Result<Option<File>, String> {
    let transfer = ArtifactTransfer::new(TransferSpec::new(Vec::new(), false), secrets)?;
    transfer.copy(location).map_err(|error| error.about("output", location.key(), &transfer))
}

impl ArtifactTransfer {
    fn copy(&self, location: &Location) -> Result<Option<File>, Error> {
        let (bucket, key) = (self.bucket(location)?, keys::parse(location.key())?);
        let object =
            match self.runtime.block_on(async { tokio::time::timeout(TIMEOUT, bucket.find(&key)).await }) {
                Err(_) => return Err(Error::Remote("the store does not answer".into())),
                Ok(Err(Error::Missing(_))) => return Ok(None),
                Ok(object) => object?,
            };
        let mut file = tempfile::tempfile()?;
        io::copy(&mut self.open(&bucket, object), &mut file)?;
        file.rewind()?;
        Ok(Some(file))
    }
}
