apiVersion: v1
kind: Pod
metadata:
  name: example
  namespace: "{{ namespace }}"
spec:
  containers:
  - name: main
    image: example
