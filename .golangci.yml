version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
  - depguard
  - errorlint
  - forbidigo
  - gocritic
  - misspell
  - revive
  - unconvert
  settings:
    # Imports point down: app, plugins and scheduler, hooks, cluster, policy. doc/architecture.md draws it.
    depguard:
      rules:
        apis:
          files: ["**/apis/**", "!$test"]
          list-mode: lax
          # Mirrors are validated by the code that reads them.
          allow: [muster.dev/muster/pkg/policy/imagename]
          deny:
          - {pkg: muster.dev/muster/pkg, desc: the offered API stands alone}
        policy:
          files: ["**/pkg/policy/**", "!$test"]
          list-mode: lax
          allow: [muster.dev/muster/pkg/policy]
          deny:
          - {pkg: muster.dev/muster/pkg, desc: policy imports only policy}
          - {pkg: k8s.io/client-go, desc: policy has no client}
        cluster:
          files: ["**/pkg/cluster/**", "!$test"]
          list-mode: lax
          allow: [muster.dev/muster/pkg/cluster, muster.dev/muster/pkg/policy, k8s.io/client-go/tools/cache]
          deny:
          - {pkg: muster.dev/muster/pkg, desc: cluster imports only cluster and policy}
          - {pkg: k8s.io/client-go, desc: cluster has no client}
        hooks:
          files: ["**/pkg/hooks/**", "!$test"]
          list-mode: lax
          allow: [muster.dev/muster/pkg/cluster, muster.dev/muster/pkg/policy]
          deny:
          - {pkg: muster.dev/muster/pkg, desc: hooks imports only cluster and policy}
        plugins:
          files: ["**/pkg/plugins/**", "!$test"]
          list-mode: lax
          allow: [muster.dev/muster/pkg/plugins, muster.dev/muster/pkg/hooks, muster.dev/muster/pkg/cluster, muster.dev/muster/pkg/policy]
          deny:
          - {pkg: muster.dev/muster/pkg, desc: a plugin reaches the scheduler only through hooks}
        scheduler:
          files: ["**/pkg/scheduler/**", "!$test"]
          list-mode: lax
          allow: [muster.dev/muster/pkg/scheduler, muster.dev/muster/pkg/hooks, muster.dev/muster/pkg/cluster, muster.dev/muster/pkg/policy]
          deny:
          - {pkg: muster.dev/muster/pkg, desc: the scheduler reaches plugins only through hooks}
        planner:
          files: ["**/pkg/scheduler/planner/**", "!$test"]
          list-mode: lax
          allow: [muster.dev/muster/pkg/scheduler/planner, muster.dev/muster/pkg/scheduler/wake]
          deny:
          - {pkg: muster.dev/muster/pkg/scheduler, desc: the planner knows nothing of the parts that act}
          - {pkg: k8s.io/client-go, desc: the planner has no client}
        pending:
          files: ["**/pkg/scheduler/pending/**", "!$test"]
          deny:
          - {pkg: muster.dev/muster/pkg/scheduler/planner, desc: the pending queue knows nothing of nodes}
        seams:
          files: ["**/pkg/**", "!**/pkg/scheduler/adapter/**", "!**/pkg/app/**", "!$test"]
          deny:
          - {pkg: k8s.io/kubernetes/pkg/scheduler$, desc: only the adapter reaches into kube-scheduler}
          - {pkg: k8s.io/kubernetes/pkg/scheduler/backend, desc: only the adapter reaches into kube-scheduler}
          - {pkg: k8s.io/kubernetes/pkg/scheduler/profile, desc: only the adapter reaches into kube-scheduler}
        wiring:
          files: ["**/pkg/app/**", "!$test"]
          deny:
          - {pkg: muster.dev/muster/pkg/cli, desc: the scheduler does not depend on the tools}
          - {pkg: muster.dev/muster/pkg/sandbox, desc: the scheduler does not depend on the tools}
    forbidigo:
      forbid:
      - {pattern: '^time\.(Now|Since|Until|After|AfterFunc|Sleep|NewTimer|NewTicker)$', msg: this code has no clock and is given the time}
  exclusions:
    presets:
    # Errors of Close and of printing, which nobody can act on.
    - std-error-handling
    rules:
    - {linters: [forbidigo], path-except: "pkg/(policy|cluster|hooks|scheduler/planner|plugins/(coscheduling|queuecapacity|gpupreemption))/"}
    - {linters: [forbidigo], path: _test\.go}

formatters:
  enable:
  - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
