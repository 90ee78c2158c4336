//go:build modules

package suites

// This file is never built. It keeps in go.mod what etcd and the copies of the suites import.
import (
	_ "go.etcd.io/etcd/server/v3/etcdmain"
	_ "k8s.io/kubernetes/test/integration/util"
)
