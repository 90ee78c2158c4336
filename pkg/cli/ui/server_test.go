package ui

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"

	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyReadsOnLoopbackNamesAreServed(t *testing.T) {
	for request, want := range map[string]int{
		"GET 127.0.0.1:8377 /":                    http.StatusOK,
		"GET LOCALHOST:9000 /main.js":             http.StatusOK,
		"GET [::1]:8377 /":                        http.StatusOK,
		"GET example.com:8377 /":                  http.StatusForbidden,
		"GET localhost.example.com /api/update":   http.StatusForbidden,
		"GET 127.0.0.1.example.com /api/why":      http.StatusForbidden,
		"POST localhost /api/update":              http.StatusMethodNotAllowed,
		"DELETE localhost /":                      http.StatusMethodNotAllowed,
		"GET localhost /api/why?job=train":        http.StatusBadRequest,
		"GET localhost /api/why?job=/pod/a":       http.StatusBadRequest,
		"GET localhost /api/why?job=a/secret/b":   http.StatusBadRequest,
		"GET localhost /api/why?job=a/gang/early": http.StatusNotFound,
	} {
		words, answer := strings.Fields(request), httptest.NewRecorder()
		handler(newFeed(Options{})).ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), words[0], "http://"+words[1]+words[2], nil))
		assert.Equal(t, want, answer.Code, request)
		assert.Contains(t, answer.Header().Get("Content-Security-Policy"), "default-src 'self'", request)
	}
}

func TestAPortInUseNamesTheWayOut(t *testing.T) {
	listener, _, err := Listen(t.Context(), 0)
	require.NoError(t, err)
	defer listener.Close()
	taken := netip.MustParseAddrPort(listener.Addr().String())
	assert.True(t, taken.Addr().IsLoopback())
	_, _, err = Listen(t.Context(), taken.Port())
	assert.ErrorContains(t, err, "--port 0")
}
