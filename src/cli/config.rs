//! `--config`: a file with the controller's ConfigMap.

use std::path::Path;

use podreeve_model::config::Config;

use super::command::CommandResult;
use super::output;
use crate::service::manifest_files;

pub fn read_config(path: &Path) -> CommandResult<Config> {
    let (documents, problems) = manifest_files::read(&[path.into()]);
    if output::problems(&problems) {
        return Err("--config cannot be read, because of the errors above".into());
    }
    let found: Vec<_> = documents.iter().filter(|document| document.kind() == "ConfigMap").collect();
    let [config_map] = found[..] else {
        return Err(format!(
            "--config needs exactly one ConfigMap, and {} has {}",
            path.display(),
            found.len()
        )
        .into());
    };
    let (config, warnings) = Config::from_config_map(&config_map.value)?;
    warnings.iter().for_each(output::warn);
    Ok(config)
}
