//! Expressions outside tags, and what they ask of their variables. `expr.txt` has the language itself.

use podreeve_template::{Context, Variables, evaluate, evaluate_bool, evaluate_text, references};
use serde_json::{Value, json};

use crate::fixture::context;

#[test]
fn a_result_is_json_or_gos_text_or_a_boolean() {
    assert_eq!(evaluate("[1, 'a', nil]", context()), Ok(json!([1, "a", null])));
    assert_eq!(evaluate_text("[3000000 / 2, {a: 'b'}]", context()).unwrap(), "[1.5e+06 map[a:b]]");
    assert_eq!(evaluate_bool("status == 'Failed'", context()), Ok(true));
    let error = evaluate_bool("'true'", context()).unwrap_err().to_string();
    assert_eq!(error, "failed to evaluate `'true'`: the result is the string 'true', not true or false");
}

#[test]
fn references_are_the_written_paths_without_local_names() {
    let expression =
        "let x = tasks['a-b'].status; map(item.list, x.y + .z) + (a.b ?? c.d) + e?.f + g[h].i[1:]";
    let found = references(expression).unwrap();
    let found: Vec<_> = found.iter().map(|r| (r.path.as_str(), r.optional)).collect();
    let expected = [
        ("tasks.a-b.status", false),
        ("item.list", false),
        ("a.b", true),
        ("c.d", false),
        ("e.f", true),
        ("g", false),
        ("h", false),
    ];
    assert_eq!(found, expected);
}

#[test]
fn references_refuse_a_bad_call_in_a_branch_that_never_runs() {
    let error = references("true ? 1 : sprig.trunk(1, 'a')").unwrap_err().to_string();
    assert!(error.contains("unknown function `sprig.trunk`; did you mean `trunc`?"), "{error}");
}

#[test]
fn reading_one_variable_never_lists_the_others() {
    struct Unlistable;
    impl Variables for Unlistable {
        fn get(&self, name: &str) -> Option<Value> {
            context().variables.get(name)
        }

        fn names(&self, prefix: &str) -> Vec<String> {
            panic!("listed {prefix}")
        }
    }
    let context = Context { variables: &Unlistable, ..context() };
    assert_eq!(
        evaluate("tasks['a-b'].status + tasks['a-' + 'b'].outputs.result", context),
        Ok(json!("Succeededdone"))
    );
}
