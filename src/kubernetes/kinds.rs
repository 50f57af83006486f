//! The group, version and plural of each kind that Podreeve itself reads or writes.

#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// Empty for the core group.
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
}

impl Kind {
    pub fn api_version(self) -> String {
        if self.group.is_empty() { self.version.into() } else { format!("{}/{}", self.group, self.version) }
    }
}

pub const WORKFLOWS: Kind = argo("workflows");
pub const CRON_WORKFLOWS: Kind = argo("cronworkflows");
pub const WORKFLOW_TEMPLATES: Kind = argo("workflowtemplates");
pub const WORKFLOW_EVENT_BINDINGS: Kind = argo("workfloweventbindings");
pub const CLUSTER_WORKFLOW_TEMPLATES: Kind = argo("clusterworkflowtemplates");
pub const PODS: Kind = v1("", "pods");
pub const NODES: Kind = v1("", "nodes");
pub const NAMESPACES: Kind = v1("", "namespaces");
pub const EVENTS: Kind = v1("", "events");
pub const SECRETS: Kind = v1("", "secrets");
pub const SERVICES: Kind = v1("", "services");
pub const CONFIG_MAPS: Kind = v1("", "configmaps");
pub const SERVICE_ACCOUNTS: Kind = v1("", "serviceaccounts");
pub const LIMIT_RANGES: Kind = v1("", "limitranges");
pub const RESOURCE_QUOTAS: Kind = v1("", "resourcequotas");
pub const PERSISTENT_VOLUME_CLAIMS: Kind = v1("", "persistentvolumeclaims");
pub const POD_DISRUPTION_BUDGETS: Kind = v1("policy", "poddisruptionbudgets");
pub const JOBS: Kind = v1("batch", "jobs");
pub const DEPLOYMENTS: Kind = v1("apps", "deployments");
pub const LEASES: Kind = v1("coordination.k8s.io", "leases");
pub const ENDPOINT_SLICES: Kind = v1("discovery.k8s.io", "endpointslices");
pub const ACCESS_REVIEWS: Kind = v1("authorization.k8s.io", "subjectaccessreviews");
pub const SELF_ACCESS_REVIEWS: Kind = v1("authorization.k8s.io", "selfsubjectaccessreviews");
pub const SELF_REVIEWS: Kind = v1("authentication.k8s.io", "selfsubjectreviews");
pub const TOKEN_REVIEWS: Kind = v1("authentication.k8s.io", "tokenreviews");

const fn argo(plural: &'static str) -> Kind {
    Kind { group: "argoproj.io", version: "v1alpha1", plural }
}

const fn v1(group: &'static str, plural: &'static str) -> Kind {
    Kind { group, version: "v1", plural }
}
