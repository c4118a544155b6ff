# The policies of the worked cases, each as `name: spec`.
no-crit:  {action: deny, rules: {priorityClassNames: [critical]}}
a-crit:   {action: allow, rules: {priorityClassNames: [critical]}}
ml-crit:  {priority: exception, action: allow, rules: {namespaceSelector: {team: ml}, priorityClassNames: [critical]}}
sys:      {priority: exception, action: allow, rules: {namespaceSelector: {matchNames: [kube-system]}}}
all:      {action: deny, rules: {schedulerNames: []}}
blank:    {action: deny, rules: {schedulerNames: [""]}}
tol:      {action: deny, rules: {tolerations: [{key: gpu, operator: Exists, effect: NoSchedule}, {key: spot, value: "y"}]}}
sel:      {action: deny, rules: {nodeSelectors: [{disk: ssd}, {region: ""}]}}
eu-text:  {action: deny, rules: {nodeAffinities: {requiredDuringSchedulingIgnoredDuringExecution: [{key: region, operator: In, values: [eu-1]}]}}}
eu:       {action: deny, rules: {reachableNodes: [{key: region, operator: In, values: [eu-1, eu-2]}]}}
anti:     {action: deny, rules: {podAntiAffinities: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}}
xns:      {action: deny, rules: {crossNamespaceAffinity: true}}
big:      {action: deny, rules: {devices: {classNames: [gpu], minCount: 5}}}
admin:    {action: deny, rules: {devices: {adminAccess: true}}}
ci:       {priority: exception, action: allow, rules: {subjects: [{kind: ServiceAccount, namespace: web, name: ci}]}}
priv:     {priority: exception, action: allow, rules: {rbacUse: true}}
pin-us:   {priority: cluster, required: {nodeSelectors: {region: [us-1]}}}
def-eu:   {priority: exception, default: {nodeSelector: {region: eu-1}, priorityClassName: low}}
only-gpu: {allowed: {tolerations: [{key: gpu}]}}
cel:      {action: deny, rules: {condition: "object.metadata.labels['tier'] == 'dev'"}}
soft:     {priority: cluster, enforcement: warn, action: deny, rules: {priorityClassNames: [critical]}}
