package main

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

const utilFile = "test/integration/util/util.go"

func tinyKubernetes(util string) fstest.MapFS {
	return fstest.MapFS{
		utilFile: {Data: []byte("package util\n" + util)},
		"cmd/kube-scheduler/app/testing/testserver.go": {Data: []byte("package testing\nvar _ = app.Setup()")},
		serverFile:                    {Data: []byte("package framework\nvar _ = f(10*time.Second, os.CreateTemp(\"/tmp\", key), utils.NewPrivateKey(), opts.Complete(ctx), kubeAPIServerConfig.Complete())")},
		suitesRoot + "/a_test.go":     {Data: []byte("func TestMain(m *testing.M) {}\nfunc TestA(t *testing.T) {}")},
		suitesRoot + "/x/y/b_test.go": {Data: []byte("import \"k8s.io/kubernetes/test/integration/util\"\nfunc TestB(t *testing.T) {}")},
	}
}

func TestReadUpstream(t *testing.T) {
	found, err := readUpstream(tinyKubernetes("var _ = scheduler.New(scheduler.NewInformerFactory())"))
	require.NoError(t, err)
	require.Equal(t, []testID{{rootSuite, "TestA"}, {"x/y", "TestB"}}, found.tests)
	require.Contains(t, string(found.files[copiesDir+"/"+utilFile]), "swap.New(scheduler.NewInformerFactory())")
	require.Contains(t, string(found.files[copiesDir+"/"+suitesRoot+"/x/y/b_test_.go"]), module+"/"+copiesDir+"/test/integration/util")
}

func TestReadUpstreamNoticesThatNothingIsSwapped(t *testing.T) {
	_, err := readUpstream(tinyKubernetes("var _ = scheduler.Make()"))
	require.ErrorContains(t, err, utilFile)
}
