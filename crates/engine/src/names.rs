//! Names that are derived from others, and on which the engine and the helper containers must agree.

use podreeve_model::manifest::join_key;

const UPLOAD_RECORD_PREFIX: &str = ".podreeve-upload-";

/// Up to 32 characters that follow from `text`, from the alphabet of Kubernetes' generated names.
pub fn digest(text: &str, length: usize) -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let hash = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    hash.as_ref()
        .iter()
        .take(length)
        .map(|byte| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()]))
        .collect()
}

/// Where a node lists what it uploads of a folder with `archive: none`. That is beside the folder, and does not
/// begin with the folder's key, so no tool that reads the folder finds it.
pub fn upload_record_key(workflow_uid: &str, node: &str, folder_key: &str) -> String {
    let identity = digest(&format!("{workflow_uid} {node} {folder_key}"), 20);
    let parent = folder_key.trim_matches('/').rsplit_once('/').map_or("", |(parent, _)| parent);
    join_key(parent, &format!("{UPLOAD_RECORD_PREFIX}{identity}.json"))
}

pub fn is_upload_record(file_name: &str) -> bool {
    file_name.starts_with(UPLOAD_RECORD_PREFIX)
}

/// The name of that list in the attempt's info and in a receipt. No artifact's name has a dot.
pub fn upload_record_name(artifact: &str) -> String {
    format!("{artifact}.list")
}
