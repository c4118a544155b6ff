apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata:
  name: example
spec:
  devices:
    requests:
    - name: devices
      exactly:
        deviceClassName: {{ device_class|safe }}
        count: 1
