apiVersion: v1
kind: Secret
metadata: {name: unused}
stringData: {key: value}
