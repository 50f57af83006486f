//! The flags that change a Workflow or a CronWorkflow on its way from a file to a cluster.

use super::parameters::{self, ParameterFlags};
use crate::service::submit::SubmitOptions;

#[derive(clap::Args)]
pub struct OverrideFlags {
    #[command(flatten)]
    parameters: ParameterFlags,

    /// Start at this template instead of the workflow's entrypoint
    #[arg(long, value_name = "TEMPLATE")]
    entrypoint: Option<String>,

    /// Give it this name
    #[arg(long)]
    name: Option<String>,

    /// Give it a name that begins so
    #[arg(long, value_name = "PREFIX", conflicts_with = "name")]
    generate_name: Option<String>,

    /// Add labels
    #[arg(short, long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = parameters::assignment)]
    labels: Vec<(String, String)>,

    /// Run its pods under this service account
    #[arg(long, value_name = "NAME")]
    serviceaccount: Option<String>,
}

impl OverrideFlags {
    pub fn options(&self) -> SubmitOptions {
        SubmitOptions {
            name: self.name.clone(),
            generate_name: self.generate_name.clone(),
            labels: self.labels.clone(),
            entrypoint: self.entrypoint.clone(),
            parameters: self.parameters.values(),
            service_account: self.serviceaccount.clone(),
            ..SubmitOptions::default()
        }
    }
}
