"""kube-scheduler's part: one scheduling cycle for each pod, with the framework's extension points."""
