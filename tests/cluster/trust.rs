//! The channel is a trust boundary: a pod speaks and listens for its own attempt alone, within bounds.

use std::fs;
use std::io::Read;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use podreeve_protocol::{AUDIENCE, LINE_LIMIT};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;

use crate::harness::*;

const GATED: &str = r#"
    templates:
      - name: work
        container: {sh: "await go; echo real >/tmp/word"}
        outputs: {parameters: [{name: word, valueFrom: {path: /tmp/word}}]}
"#;

/// A workflow whose one step runs, and a token such as its executor has.
fn running(ns: &Namespace) -> (Workflow<'_>, String) {
    let workflow = ns.submit(GATED);
    workflow.reaches("", "Running");
    let token = ns.token(AUDIENCE, Some(&workflow.pod("")));
    (workflow, token)
}

/// The API server issues no token for less than ten minutes, so this signs one with the test cluster's key.
fn expiring_in(token: &str, seconds: i64) -> String {
    let [header, claims, _] = token.split('.').collect::<Vec<_>>()[..] else { panic!("it is no JWT") };
    let mut claims: Value = serde_json::from_slice(&BASE64.decode(claims).unwrap()).unwrap();
    let end = Timestamp::now().as_second() + seconds;
    (claims["iat"], claims["nbf"], claims["exp"]) = (json!(end - 3600), json!(end - 3600), json!(end));
    let signed = format!("{header}.{}", BASE64.encode(claims.to_string()));
    let key = PrivatePkcs8KeyDer::from_pem_slice(&fs::read(state().join("accounts.key")).unwrap()).unwrap();
    let key = RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).unwrap();
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &ring::rand::SystemRandom::new(), signed.as_bytes(), &mut signature).unwrap();
    format!("{signed}.{}", BASE64.encode(signature))
}

#[test]
fn only_a_live_token_of_our_audience_that_is_bound_to_a_steps_pod_is_let_in() {
    let (ns, caller) = (Namespace::new(), Caller::new());
    let (workflow, token) = running(&ns);
    let stranger = ns.create(
        "{kind: Pod, metadata: {name: stranger}, spec: {containers: [{name: main, image: 'stubborn:test'}]}}",
    );
    let refusal = |token: &str| caller.call(Some(token)).err();

    assert_eq!(caller.call(None).err(), Some(Some(401)));
    assert_eq!(refusal("not-a-token"), Some(Some(401)));
    assert_eq!(refusal(&expiring_in(&token, -600)), Some(Some(401)));
    for audience in ["another", "https://kubernetes.default.svc"] {
        assert_eq!(refusal(&ns.token(audience, Some(&workflow.pod("")))), Some(Some(401)), "{audience}");
    }
    assert_eq!(refusal(&ns.token(AUDIENCE, None)), Some(Some(401)));
    assert_eq!(refusal(&ns.token(AUDIENCE, Some(&stranger))), Some(Some(403)));
    assert_eq!((refusal(&token), refusal(&expiring_in(&token, 600))), (None, None));
    ns.all("Pod").force_delete("stranger");
}

#[test]
fn the_token_of_a_deleted_pod_is_no_good_for_the_next_pod_of_that_name() {
    let (ns, caller) = (Namespace::new(), Caller::new());
    let (workflow, old) = running(&ns);
    let first = workflow.pod("")["metadata"].take();
    assert!(caller.call(Some(&old)).is_ok());
    ns.podreeve(&["terminate", &workflow.name]).succeeds();
    workflow.ends("Failed");
    ns.podreeve(&["retry", &workflow.name]).succeeds();
    workflow.reaches("", "Running");

    let second = workflow.pod("");
    assert!(second["metadata"]["name"] == first["name"] && second["metadata"]["uid"] != first["uid"]);
    assert!(matches!(caller.call(Some(&old)).err(), Some(Some(401 | 403))));
    assert!(caller.call(Some(&ns.token(AUDIENCE, Some(&second)))).is_ok());
}

#[test]
fn a_pod_reports_on_and_hears_directives_for_its_own_attempt_alone() {
    let ns = Namespace::new();
    let ((forger, token), (stopped, _), (bystander, _)) = (running(&ns), running(&ns), running(&ns));
    let mut call = Caller::new().call(Some(&token)).unwrap();
    call.report(json!({"container": "main", "startedAt": 1}));
    stopped.edit(json!({"shutdown": "Terminate"}));
    stopped.ends("Failed");

    let outputs = json!({"word": {"value": "forged"}, "undeclared": {"value": "forged"}});
    let record =
        json!({"cause": "exited", "exitCode": 0, "finishedAt": 2, "startedAt": 1, "outputs": outputs});
    let victim = &bystander.pod("")["metadata"];
    call.report(
        json!({"container": "main", "record": record, "pod": victim["name"], "podUid": victim["uid"]}),
    );
    // So no `terminate` came before it.
    assert_eq!(call.line().unwrap(), r#"{"directive":"received"}"#);
    let forged = forger.reaches("", "Succeeded");
    assert_eq!(
        items(&forged["outputs"]["parameters"]).map(|it| &it["value"]).collect::<Vec<_>>(),
        ["forged"]
    );

    assert_eq!(bystander.node("")["phase"], "Running");
    ns.marks.set("go");
    bystander.succeeds();
    assert_eq!(bystander.node("")["outputs"]["parameters"][0]["value"], "real");
}

#[test]
fn a_caller_that_says_too_much_or_nothing_is_cut_off_and_the_step_goes_on() {
    let (ns, caller) = (Namespace::new(), Caller::new());
    let (workflow, token) = running(&ns);
    // The controller gives a connection's place back a moment after it has hung up.
    let call = || wait_for("a place", || caller.call(Some(&token)).ok());
    assert!(matches!(caller.call(Some(&"x".repeat(64 * 1024))).err(), Some(Some(431) | None)));
    let unknown = format!("{}\n", json!({"container": "another"}));
    for text in [&" ".repeat(LINE_LIMIT + 1), "not JSON\n", &unknown] {
        let mut call = call();
        // Were that passed over, this would get an answer.
        let record =
            json!({"container": "main", "record": {"cause": "exited", "exitCode": 0, "finishedAt": 2}});
        _ = call.write(text).and_then(|()| call.write(&format!("{}{record}\n", " ".repeat(64 * 1024))));
        assert_eq!(call.line(), None, "{text:.20}");
    }

    // The executor has the first of its container's four.
    let (mut mute, silent) = (caller.dial(), [call(), call(), call()]);
    assert_eq!(caller.call(Some(&token)).err(), Some(Some(429)));
    assert_eq!(mute.read(&mut [0]).unwrap(), 0);
    assert_eq!(silent.map(|mut call| call.line()), [None, None, None]);

    ns.marks.set("go");
    workflow.succeeds();
    assert_eq!(workflow.node("")["outputs"]["parameters"][0]["value"], "real");
}
