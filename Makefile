# The scheduler's feature gates follow the Kubernetes release that it is stamped with.
KUBERNETES := $(shell awk '$$1 == "k8s.io/kubernetes" { print $$2 }' go.mod)
COMMIT := $(shell git rev-parse --short=12 HEAD 2>/dev/null || echo unknown)
RELEASE := $(shell sed -n 's/^const Release = "\(.*\)"/\1/p' pkg/version/version.go)
STAMP := k8s.io/component-base/version
LDFLAGS := -X $(STAMP).gitVersion=$(KUBERNETES)+muster.$(RELEASE) -X $(STAMP).gitCommit=$(COMMIT) -X muster.dev/muster/pkg/version.commit=$(COMMIT)

GOLANGCI_LINT ?= golangci-lint
TSC ?= tsc
CONTROLLER_GEN := go tool -modfile=tools/go.mod controller-gen
DEEP_COPIES := apis/v1alpha1/zz_generated.deepcopy.go
QUEUE_CRD := manifests/crds/muster.dev_queues.yaml

# Helm reads no file outside a chart, so it has copies of the plain manifests.
CHART := manifests/chart
# It installs what is in its crds/ over what a cluster has, so the PodGroup, which another project may own, is not there.
CHART_COPIES := crds/muster.dev_queues.yaml:$(CHART)/crds/muster.dev_queues.yaml crds/scheduling.x-k8s.io_podgroups.yaml:$(CHART)/files/podgroups.yaml \
	rbac.yaml:$(CHART)/files/rbac.yaml admission.yaml:$(CHART)/files/admission.yaml

# For make image and make dist. doc/install.md explains them.
DIST := dist
ARCH := $(shell go env GOARCH)
PLATFORMS := $(shell go env GOOS)/$(ARCH)
IMAGE := localhost/muster-scheduler:$(RELEASE)
IMAGE_FLAGS :=
RELEASE_BUILD := CGO_ENABLED=0 go build -trimpath

# The Go packages that other programs may import, and the release that they must stay compatible with.
OFFERED := ./apis/... ./pkg/app $(addprefix ./pkg/plugins/,coscheduling queuecapacity gpupreemption gpupacking imagelocality loadaware)
LAST_RELEASE := 17abb02

# For make soak.
HISTORIES := 2000

.PHONY: build test conformance operators soak race bench replay demo generate verify apidiff lint image dist

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

# make lint vets. Here it would analyse all of Kubernetes a second time.
test:
	go test -vet=off -timeout 25m ./...
	go -C tools test -vet=off ./...

# BENCH has the benchmark's flags and workloads, such as BENCH='-nodes 500 gangs'.
bench: build
	go build -ldflags '$(LDFLAGS)' -o bin/ k8s.io/kubernetes/cmd/kube-scheduler
	go run ./test/bench $(BENCH)

# CONFIG may name a KubeSchedulerConfiguration, and REPLAY has further flags, such as REPLAY=-no-limits.
replay:
	@echo 'The first build compiles the scheduler and is slow. Later ones take seconds.' >&2
	@go run ./test/replay -trace "$$TRACE" -nodes "$${NODES:-0}" -out "$$OUT" -config "$$CONFIG" $(REPLAY)

# CONFORMANCE has the flags and suites, such as CONFORMANCE='-run Preemption preemption'. -h lists the flags.
conformance:
	go run ./test/conformance $(CONFORMANCE)

# OPERATORS has flags for go test, such as OPERATORS='-run Ray'. The module is checked here, so that make lint need not compile five operators.
operators:
	go -C test/operators mod tidy -diff
	go -C test/operators test -vet=off -timeout 40m $(OPERATORS) .
	cd test/operators && $(GOLANGCI_LINT) run ./...

soak:
	go test -timeout 0 ./test/simulation/faults -histories $(HISTORIES) -pods 100000

# The race detector needs a build of its own. These packages leave the API server out of it, and without inlining it is quicker.
# It crashes when two threads fire timers of one synctest bubble (golang/go#78156). On one thread it still finds races.
RACE := go test -race -cpu 1 -vet=off -gcflags='all=-l -dwarf=false'
race:
	$(RACE) $(addprefix ./pkg/,cluster/... policy/quota policy/gang policy/order policy/load scheduler/... plugins/...)
	$(RACE) ./test/simulation/faults -run Histories -histories 20

demo:
	@echo 'The first build compiles Kubernetes and is slow: about 10 minutes on two cores. Later ones take seconds.'
	@$(MAKE) --no-print-directory build
	bin/muster-sandbox play

# generate-into writes the generated files, by their base names, to a directory.
define generate-into
$(CONTROLLER_GEN) object crd paths=./apis/v1alpha1 output:object:dir=$(1) output:crd:dir=$(1)/plain && \
go -C tools run ./queuerules <$(1)/plain/$(notdir $(QUEUE_CRD)) >$(1)/$(notdir $(QUEUE_CRD))
endef

generate:
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && $(call generate-into,"$$fresh") && \
	for file in $(DEEP_COPIES) $(QUEUE_CRD); do cp "$$fresh/$${file##*/}" $$file || exit; done
	@for pair in $(CHART_COPIES); do rm -rf $${pair#*:} && cp -R manifests/$${pair%:*} $${pair#*:} || exit; done

verify:
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && $(call generate-into,"$$fresh") && \
	for file in $(DEEP_COPIES) $(QUEUE_CRD); do \
		diff -u $$file "$$fresh/$${file##*/}" || { echo "$$file is stale: run make generate" >&2; exit 1; }; \
	done
	@for pair in $(CHART_COPIES); do \
		diff -ru $${pair#*:} manifests/$${pair%:*} || { echo "$${pair#*:} is stale: run make generate" >&2; exit 1; }; \
	done
	go mod tidy -diff
	go -C tools mod tidy -diff
	@$(MAKE) --no-print-directory apidiff

# It needs the commit of the last release, so a shallow clone must fetch that first.
apidiff:
	@work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && go -C tools build -o "$$work/apidiff" golang.org/x/exp/cmd/apidiff && \
	mkdir "$$work/released" && git archive $(LAST_RELEASE) go.mod go.sum apis pkg manifests | tar -C "$$work/released" -x && \
	packages=$$(cd "$$work/released" && go list $(OFFERED)) && \
	for package in $$packages; do \
		(cd "$$work/released" && "$$work/apidiff" -w "$$work/api" $$package) && \
		breaks=$$("$$work/apidiff" -incompatible "$$work/api" $$package) || exit; \
		if [ -n "$$breaks" ]; then printf '%s breaks programs written against %s:\n%s\n' $$package $(LAST_RELEASE) "$$breaks" >&2; exit 1; fi; \
	done && echo "The offered Go API is compatible with $(LAST_RELEASE)."

lint:
	$(GOLANGCI_LINT) run ./...
	cd tools && $(GOLANGCI_LINT) run ./...
	go vet ./...
	go -C tools vet ./...
	$(TSC) -p pkg/cli/ui

image:
	@work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && \
	for arch in $(ARCH); do \
		echo "Building for linux/$$arch. The first time for an architecture, this compiles Kubernetes."; \
		GOOS=linux GOARCH=$$arch $(RELEASE_BUILD) -ldflags '-s -w $(LDFLAGS)' -o "$$work/$$arch" ./cmd/muster-scheduler || exit; \
	done && \
	go -C tools build -o "$$work/.image" ./image && \
	"$$work/.image" -name '$(IMAGE)' -revision $(COMMIT) -out '$(DIST)' $(if $(PUSH),-push) $(IMAGE_FLAGS) "$$work"/*

dist:
	@work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && mkdir -p '$(DIST)' && \
	for platform in $(PLATFORMS); do \
		echo "Building for $$platform. The first time for a platform, this compiles Kubernetes."; \
		name=muster-$(RELEASE)-$${platform%/*}-$${platform#*/}; \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(RELEASE_BUILD) -ldflags '-s -w $(LDFLAGS)' -o "$$work/$$name/bin/" ./cmd/... && \
		cp -R LICENSE $(wildcard README.md) doc manifests "$$work/$$name" && rm "$$work/$$name"/manifests/*.go && \
		tar -C "$$work" -czf '$(DIST)'/$$name.tar.gz $$name || exit; \
	done && \
	cp -R $(CHART) "$$work/muster" && tar -C "$$work" -czf '$(DIST)/muster-$(RELEASE).tgz' muster
	cd '$(DIST)' && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) muster-* >SHA256SUMS && cat SHA256SUMS
