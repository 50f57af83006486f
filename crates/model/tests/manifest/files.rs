//! However a file is saved, it gives the values that `kubectl` would send.

use podreeve_model::manifest::{Documents, Parameter, parse_text};
use serde_json::{Value, json};

use crate::{lint, messages};

const CLEAN: &str = "\
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: saved-
spec:
  entrypoint: main
  templates:
    - name: main
      script:
        image: python
        source: |
          print('naïve 😀')
          print(2)
";

fn read(file: impl AsRef<[u8]>) -> Vec<Value> {
    let (documents, diagnostics) = Documents::from_bytes("test.yaml", file.as_ref());
    assert!(diagnostics.is_empty(), "{diagnostics:?}");
    documents.iter().map(|document| document.value.clone()).collect()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn a_file_saved_in_another_way_gives_the_same_object() {
    let object = read(CLEAN).remove(0);
    assert_eq!(object["spec"]["templates"][0]["script"]["source"], "print('naïve 😀')\nprint(2)\n");
    let marked = format!("\u{feff}{CLEAN}");
    let variants: [(_, Vec<u8>); 13] = [
        ("a byte order mark", marked.clone().into()),
        ("CRLF", CLEAN.replace('\n', "\r\n").into()),
        ("CR", CLEAN.replace('\n', "\r").into()),
        ("no last line break", CLEAN.trim_end().into()),
        ("UTF-16LE", utf16(&marked.replace('\n', "\r\n"), u16::to_le_bytes)),
        ("UTF-16BE", utf16(&marked, u16::to_be_bytes)),
        ("UTF-16LE with no mark", utf16(CLEAN, u16::to_le_bytes)),
        ("UTF-16BE with no mark", utf16(CLEAN, u16::to_be_bytes)),
        ("empty documents", format!("---\n# nothing\n---\n{marked}---\n...\n").into()),
        ("JSON with escapes", object.to_string().replace('😀', r"\ud83d\ude00").replace('/', r"\/").into()),
        ("JSON with tabs", format!("{object:#}").replace("  ", "\t").into()),
        ("a List", json!({"kind": "List", "items": [object]}).to_string().into()),
        ("a JSON array", json!([object]).to_string().into()),
    ];
    for (variant, bytes) in variants {
        assert_eq!(read(bytes), std::slice::from_ref(&object), "{variant}");
    }
    assert_eq!(read(format!("{object:#}\n{object}{object}\n")), [object.clone(), object.clone(), object]);
}

/// The expected values are those that `kubectl annotate --local -o json` prints.
#[test]
fn yaml_means_what_it_means_to_kubectl() {
    for (text, expected) in [
        (
            "[y, No, ON, off, oN, ~, Null, '', 'yes']",
            json!([true, false, true, false, "oN", null, null, "", "yes"]),
        ),
        ("[010, 0o17, 0x1F, 0b11, 1_000, 09, -0, +1]", json!([8, 15, 31, 3, 1000, 9, 0, 1])),
        ("[2.0, 1.10, 1e3, .5, 12345678901]", json!([2, 1.1, 1000, 0.5, 12345678901_i64])),
        (
            "[2001-01-01, 1:30, 1.2.3, -inf, 1e400, .5_]",
            json!(["2001-01-01", "1:30", "1.2.3", "-inf", "1e400", ".5_"]),
        ),
        ("[!!str 1, !!float 1, !custom 1, !!binary aGk=]", json!(["1", 1, "1", "hi"])),
        ("{\"a\": \"\u{7f}\u{9d}\"}", json!({"a": "\u{7f}\u{9d}"})),
        ("{on: 1, 010: 2}", json!({"true": 1, "8": 2})),
        ("[&a {k: 1}, *a]", json!([{"k": 1}, {"k": 1}])),
        ("{<<: [{a: 1}, {a: 2, b: 2}], b: 3}", json!({"a": 1, "b": 3})),
        ("{a: 1, <<: {a: 2}, '<<': 3}", json!({"a": 2, "<<": 3})),
        ("[-, cat -, {f: -}, -]", json!(["-", "cat -", {"f": "-"}, "-"])),
        (r#"["it\'s \\'a\'"]# why"#, json!([r"it's \'a'"])),
    ] {
        assert_eq!(parse_text(text), Ok(expected), "{text}");
    }
}

#[test]
fn numbers_and_booleans_become_parameters_as_in_argo() {
    for (written, text) in [
        ("2.0", "2"),
        ("12345678901", "12345678901"),
        ("1e21", "1000000000000000000000"),
        ("1e-7", "0.0000001"),
        ("yes", "true"),
    ] {
        let parameter: Parameter =
            serde_json::from_value(parse_text(&format!("value: {written}")).unwrap()).unwrap();
        assert_eq!(parameter.value.as_deref(), Some(text));
    }
}

#[test]
fn a_text_that_cannot_be_read_says_why_and_where() {
    for (text, cause) in [
        (
            "a: 1\né: {{workflow.name}}",
            "line 2, column 5: a list or a mapping cannot be a key; if this is a {{tag}}",
        ),
        ("a: .inf", "line 1, column 4: JSON has no number `.inf`"),
        ("a: &a [*a]", "line 1, column 8: an alias inside its own anchor"),
        ("<<: 1", "line 1, column 1: `<<` takes a mapping"),
        (r#"a: "\q""#, "line 1, column 4: not valid YAML"),
        ("a: 1\n---\nb: 2", "expected one document, found 2"),
    ] {
        let error = parse_text(text).unwrap_err();
        assert!(error.starts_with(cause), "{error}");
    }
    assert_eq!(messages(b"a: caf\xe9\n"), ["the next character is not UTF-8; save the file as UTF-8"]);
    let help = lint("a:\u{a0}1\nb: 2\n").remove(0).problem.help;
    assert!(help.unwrap().starts_with("line 1 has a no-break space"));
}

#[test]
fn a_place_is_where_an_editor_shows_it() {
    let text = CLEAN.replace("image: python", r#"args: [-, "é\'", -, "{{inputs.x}}"]"#);
    for file in [
        text.clone().into_bytes(),
        utf16(&format!("\u{feff}{}", text.replace('\n', "\r\n")), u16::to_le_bytes),
    ] {
        let places: Vec<_> =
            lint(file).iter().flat_map(|it| &it.place).map(|it| (it.line(), it.column())).collect();
        assert_eq!(places, [(9, 7), (10, 30)]);
    }
}
