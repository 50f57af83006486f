//! The keys for SSE-C. As in Argo, the Secret is a password, from which each object's own key is derived.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use argon2::{Algorithm, Argon2, Params, Version};
use percent_encoding::percent_decode_str;

pub type Key = [u8; 32];

/// One object's parts all need its key, and few objects are in transit at once.
const MAX_REMEMBERED: usize = 256;

pub struct CustomerKey {
    password: String,
    bucket: String,
    is_bucket_in_path: bool,
    /// The lock also lets only one derivation, which takes 64 MiB, run at a time.
    derived: Mutex<HashMap<Vec<u8>, Key>>,
}

impl CustomerKey {
    pub fn new(password: &str, bucket: &str, is_bucket_in_path: bool) -> Self {
        Self {
            password: password.into(),
            bucket: bucket.into(),
            is_bucket_in_path,
            derived: Mutex::default(),
        }
    }

    /// The key of the object at a URL's path: Argon2id, salted with the bucket's name and the object's key.
    pub fn derive(&self, path: &str) -> Result<Key, String> {
        let before = if self.is_bucket_in_path { format!("/{}/", self.bucket) } else { "/".into() };
        let object = path.split_once(&before).map_or(path, |(_, object)| object);
        let salt: Vec<u8> = self.bucket.bytes().chain(percent_decode_str(object)).collect();
        let mut derived = self.derived.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(key) = derived.get(&salt) {
            return Ok(*key);
        }
        let mut key = Key::default();
        Params::new(64 * 1024, 1, 4, Some(key.len()))
            .map(|params| Argon2::new(Algorithm::Argon2id, Version::V0x13, params))
            .and_then(|argon2| argon2.hash_password_into(self.password.as_bytes(), &salt, &mut key))
            .map_err(|error| {
                format!("cannot derive an SSE-C key from the bucket's name and the key: {error}")
            })?;
        if derived.len() == MAX_REMEMBERED {
            derived.clear();
        }
        derived.insert(salt, key);
        Ok(key)
    }

    /// The Secret as a key in itself, with which the first release stored its objects.
    pub fn underived(&self) -> Option<Key> {
        self.password.trim_end_matches(['\r', '\n']).as_bytes().try_into().ok()
    }
}

impl fmt::Debug for CustomerKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("CustomerKey")
    }
}
