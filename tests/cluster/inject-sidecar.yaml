# Acts as a service mesh would: every new pod in a namespace labelled `inject=stubborn-sidecar` gets one
# more container, which ignores TERM and has no shell. push-test-images publishes its image.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: inject-stubborn-sidecar}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector: {matchLabels: {inject: stubborn-sidecar}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >
          [JSONPatch{op: "add", path: "/spec/containers/-",
                     value: Object.spec.containers{name: "stubborn", image: "stubborn:test"}}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: inject-stubborn-sidecar}
spec: {policyName: inject-stubborn-sidecar}
