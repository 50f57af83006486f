use proptest::prelude::*;

use super::*;

fn amounts(request: u128, limit: u128) -> Value {
    let side = |amount| json!({"cpu": format!("{amount}m"), "memory": format!("{amount}Mi")});
    json!({"requests": side(request), "limits": side(limit)})
}

/// A step with an input and an output, as it is built.
fn built(resources: Value) -> Value {
    let mut pod = json!({"containers": [{"name": MAIN, "resources": resources}]});
    let ours = |name, resources| json!({"name": name, "command": [PROGRAM_PATH], "resources": resources});
    pod["initContainers"] = json!([ours(INIT, Namespace::default().fetcher(&pod))]);
    pod["containers"] = json!([pod["containers"][0], ours(HELPER, Namespace::default().helper(&pod))]);
    pod
}

fn stated(owner: &Value, resource: &str) -> (u128, u128) {
    let Amounts { request, limit } = Amounts::stated(owner, resource);
    (request.unwrap(), limit.unwrap())
}

proptest! {
    #[test]
    fn our_containers_pass_any_limit_range_that_the_step_passes(
        min in 1..300u128, above in prop_oneof![Just(0), 0..2000u128], factor in 1..4u128,
        spare in 0..500u128, tenths in 0..20u128, room in proptest::option::of(0..1000u128),
    ) {
        let (request, limit) = (min + above, (min + above) * factor);
        let (bounds, ratio) = (amounts(min, limit + spare), (factor * 10 + tenths) as f64 / 10.0);
        let range = json!({
            "type": "Container", "min": bounds["requests"], "max": bounds["limits"],
            "maxLimitRequestRatio": {"cpu": ratio, "memory": ratio},
        });
        let quota = room.map(|room| json!({"spec": {"hard": amounts(request + room, 0)["requests"]}}));
        let mut pod = built(amounts(request, limit));
        fit(&mut pod, &json!([{"spec": {"limits": [range]}}]), &json!([quota]));
        for (resource, unit) in [("cpu", 1), ("memory", MI)] {
            for container in [&pod["initContainers"][0], &pod["containers"][1]] {
                let (request, limit_of_ours) = stated(container, resource);
                prop_assert!(min * unit <= request && request <= limit_of_ours, "{container}");
                prop_assert!(limit_of_ours <= (limit + spare) * unit, "{container}");
                prop_assert!(limit_of_ours as f64 / request as f64 <= ratio, "{container}");
                prop_assert!(factor > 1 || request == limit_of_ours || !pod["resources"].is_null(), "{container}");
            }
        }
    }

    #[test]
    fn a_pod_fits_any_quota_that_its_step_fits(
        request in 1..2000u128, above in prop_oneof![Just(0), 0..2000u128],
        room in [prop_oneof![Just(0), 0..400u128], prop_oneof![Just(0), 0..400u128]],
    ) {
        let most = amounts(request + room[0], request + above + room[1]);
        let (requests, limits) = (&most["requests"], &most["limits"]);
        let hard = json!({
            "cpu": requests["cpu"], "requests.memory": requests["memory"],
            "limits.cpu": limits["cpu"], "limits.memory": limits["memory"],
        });
        let mut pod = built(amounts(request, request + above));
        fit(&mut pod, &Value::Null, &json!([{"spec": {"hard": hard}}]));
        for resource in ["cpu", "memory"] {
            let [init, step, helper] =
                [&pod["initContainers"][0], &pod["containers"][0], &pod["containers"][1]].map(|it| stated(it, resource));
            let sum = (init.0.max(step.0 + helper.0), init.1.max(step.1 + helper.1));
            let counted = if pod["resources"].is_null() { sum } else { stated(&pod, resource) };
            let allowed = stated(&json!({"resources": most}), resource);
            prop_assert!(counted.0 <= allowed.0 && counted.1 <= allowed.1, "{pod}");
            prop_assert!(sum.0 <= counted.0 && 0 < helper.1 && helper.1.max(init.1) <= counted.1, "{pod}");
        }
    }
}

#[test]
fn resources_that_the_user_has_set_are_left() {
    let mut pod = built(amounts(200, 200));
    pod["containers"][1]["resources"] = amounts(1, 999);
    let before = pod.clone();
    fit(
        &mut pod,
        &json!([{"spec": {"limits": [{"type": "Container", "min": {"cpu": "100m"}}]}}]),
        &Value::Null,
    );
    assert_eq!(pod, before);
}

#[test]
fn a_step_that_states_nothing_stays_best_effort() {
    let mut pod = built(json!({}));
    fit(&mut pod, &json!([]), &json!([]));
    assert_eq!([&pod["initContainers"][0]["resources"], &pod["containers"][1]["resources"]], [&json!({}); 2]);
}
