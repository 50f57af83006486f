//! Finding and replacing tags.

use podreeve_template::{Context, Error, TagBody, go_json, render, render_json, tags};
use serde_json::json;

use crate::fixture::context;

fn rendered(text: &str) -> String {
    render(text, context()).unwrap()
}

#[test]
fn variables_are_replaced_as_raw_text_or_as_json() {
    assert_eq!(rendered("{{workflow.name}}/{{ inputs.parameters.n\n}}/{{status}}"), "wf/3/Failed");
    assert_eq!(rendered("{{workflow.parameters}}"), r#"[{"name":"region","value":"\u003ceu\u003e"}]"#);
}

#[test]
fn tags_of_other_languages_pass_through() {
    let text =
        "{{.Id}} {{ ds }} {{}} {{steps}} {{lastRetry.status}} {{=it.name}} {{{workflow.name}}} }} {{ a";
    assert_eq!(rendered(text), text);
}

#[test]
fn a_missing_variable_is_told_from_an_absent_one() {
    assert_eq!(render("{{workflow.nam}}", context()), Err(Error::Unresolved("workflow.nam".into())));
    let absent = "tasks.skipped.outputs.result";
    assert_eq!(render(&format!("{{{{{absent}}}}}"), context()), Err(Error::Absent(absent.into())));
}

#[test]
fn a_value_is_never_scanned_for_tags() {
    assert_eq!(rendered("{{inputs.parameters.sly}}"), "{{workflow.name}} {{= 1 }}");
    assert_eq!(rendered("{{= '{{workflow.' }}name}}"), "{{workflow.name}}");
    assert_eq!(rendered("{{ {{inputs.parameters.sly}} }}"), "{{ {{workflow.name}} {{= 1 }} }}");
}

#[test]
fn tags_inside_a_name_choose_the_variable() {
    assert_eq!(rendered("<{{workflow.parameters.url-{{workflow.parameters.region}}}}>"), "<eu.test>");
    assert_eq!(rendered("{{ workflow.parameters.{{= 'url' }}-{{workflow.parameters.region}} }}"), "eu.test");
    let missing = render("{{workflow.parameters.{{workflow.name}}}}", context());
    assert_eq!(missing, Err(Error::Unresolved("workflow.parameters.wf".into())));
}

#[test]
fn an_expression_ends_at_the_first_braces_that_are_not_its_own() {
    let found: Vec<_> = tags("é{{= {a: {b: '}}'}}}}-{{ x }}").map(|tag| (tag.range, tag.body)).collect();
    assert_eq!(found, [(2..22, TagBody::Expression("{a: {b: '}}'}}")), (23..30, TagBody::Variable("x"))]);
}

#[test]
fn json_is_rendered_in_keys_and_strings_and_keeps_its_shape() {
    let mut value = json!({"{{workflow.name}}": ["{{= '\", \"x' }}", 1, {"k": "{{inputs.parameters.sly}}"}]});
    render_json(&mut value, context()).unwrap();
    assert_eq!(value, json!({"wf": ["\", \"x", 1, {"k": "{{workflow.name}} {{= 1 }}"}]}));
}

#[test]
fn random_values_follow_from_the_seed_and_differ_between_tags() {
    let text = "{{= sprig.uuidv4() }} {{= sprig.uuidv4() }}";
    let first = rendered(text);
    assert_eq!(first, rendered(text));
    assert_ne!(first[..36], first[37..]);
    assert_ne!(first, render(text, Context { seed: 8, ..context() }).unwrap());
}

#[test]
fn go_json_keeps_a_structs_order_and_writes_as_go_does() {
    #[derive(serde::Serialize)]
    struct Sample {
        z: &'static str,
        a: [f64; 3],
    }
    let sample = Sample { z: "a&b\u{2028}\n", a: [2.0, 1e21, 1e-7] };
    assert_eq!(go_json(&sample), r#"{"z":"a\u0026b\u2028\n","a":[2,1e+21,1e-7]}"#);
}
