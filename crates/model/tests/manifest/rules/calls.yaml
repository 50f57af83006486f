apiVersion: argoproj.io/v1alpha1
kind: Workflow
spec:
  entrypoint: steps
  templates:
    - {name: wait, suspend: {}}
    - name: greet
      inputs:
        parameters:
          - {name: message}
          - {name: tone, default: calm}
          - {name: mapped, valueFrom: {configMapKeyRef: {name: m, key: k}}}
        artifacts: [{name: extra, optional: true}]
      suspend: {}
    - name: steps
      steps:
        - - {name: 1st, template: steps, when: a == b}
          - {name: 1st, template: wait}  #~ error: already taken
          - {name: none}  #~ error: no template is named
          - {name: task, template: wait, depends: none}  #~ error: only the tasks of a dag
          - {name: exit, template: wait, onExit: wiat}  #~ error: did you mean `wait`?
          - {name: when, template: wait, when: a = b}  #~ warning: cannot be read
          - {name: inline, inline: {container: {}}}  #~ error: an image is required
        - - name: slip  #~ error: did you mean `message` for the argument `mesage`?
            template: greet
            arguments: {parameters: [{name: mesage, value: hi}]}
          - name: unset
            template: greet
            arguments:
              parameters: [{name: message}]  #~ error: has no value
              artifacts: [{name: extra}]  #~ error: needs `from`
        - - {name: a, template: wait, withItems: [1], withParam: "[1]"}  #~ error: both `withItems` and
          - {name: b, template: wait, withParam: "a,b"}  #~ warning: expected a JSON list
          - {name: c, template: wait, withSequence: {count: 1, end: 1}}  #~ error: both `count` and `end`
          - {name: d, template: wait, withSequence: {start: 1}}  #~ warning: needs `count` or `end`
          - {name: e, template: wait, withSequence: {count: 100000}}
          - {name: f, template: wait, withSequence: {start: 100000, end: 0}}  #~ error: has 100001 items
    - {name: empty, dag: {}}  #~ error: at least one task
    - name: dependencies
      dag:
        target: build tset  #~ error: did you mean `test`?
        tasks:
          - {name: build, template: wait, continueOn: {failed: true}}
          - {name: test, template: wait, dependencies: [biuld]}  #~ error: did you mean `build`?
          - {name: 1st, template: wait}
          - {name: 2nd, template: wait, dependencies: [build]}  #~ error: cannot start with a digit
          - {name: self, template: wait, dependencies: [self]}  #~ error: `self` -> `self`
    - name: depends
      dag:
        tasks:
          - {name: a, template: wait, depends: c.Failed}  #~ error: `a` -> `c` -> `b` -> `a`
          - {name: b, template: wait, depends: a && loop.AnySucceeded}
          - {name: c, template: wait, depends: b.AllFailed}  #~ error: `b` has no loop
          - {name: d, template: wait, depends: a.Success}  #~ error: did you mean `Succeeded`?
          - {name: e, template: wait, dependencies: [a]}  #~ error: both `depends` and `dependencies`
          - {name: f, template: wait, continueOn: {}}  #~ error: cannot use `continueOn`
          - {name: loop, template: wait, withItems: [1]}
