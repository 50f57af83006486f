//! Reading the metrics by hand. It runs alone, so that no other test replaces a replica meanwhile.

use crate::docs::Page;
use crate::harness::*;

#[test]
fn both_replicas_give_their_metrics_and_one_leads() {
    let cluster = Cluster::alone();
    cluster.leader();
    let said = Shell::new(&cluster).run(&Page::read("docs/monitoring.md").take("proxy/metrics"));
    let mut leading: Vec<f64> =
        said.lines().filter_map(|line| line.strip_prefix("podreeve_leading ")?.parse().ok()).collect();
    leading.sort_by(f64::total_cmp);
    assert_eq!(leading, [0.0, 1.0], "{said}");
}
