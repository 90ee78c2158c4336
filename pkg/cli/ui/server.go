// Package ui serves a read-only page of the cluster on loopback, with the rights of whoever runs it.
package ui

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"embed"

	"golang.org/x/sync/errgroup"

	"muster.dev/muster/pkg/cli/snapshot"
	"muster.dev/muster/pkg/policy/topology"
)

// DefaultPort stays the same, so that one user's link works for another.
const DefaultPort = 8377

//go:embed page
var files embed.FS

// Options says whose view of which cluster the page shows.
type Options struct {
	Clients snapshot.Clients
	// Context names the cluster. Namespace is what is shown of a user who may not list all pods.
	Context, Namespace string
	// Levels groups the map. Empty, it is chosen as for `kubectl muster nodes`.
	Levels topology.Levels
}

// Listen takes a port on loopback, or any free one for 0.
func Listen(ctx context.Context, port uint16) (listener net.Listener, address string, err error) {
	listener, err = new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return nil, "", fmt.Errorf("%w; choose another with --port, or any free one with --port 0", err)
	}
	return listener, "http://" + listener.Addr().String() + "/", nil
}

// Serve closes the listener and returns once ctx has ended. The page itself tells of errors in reading the cluster.
func Serve(ctx context.Context, listener net.Listener, options Options) error {
	group, ctx := errgroup.WithContext(ctx)
	f := newFeed(options)
	server := &http.Server{Handler: handler(f), ReadHeaderTimeout: 10 * time.Second}
	group.Go(func() error { return snapshot.Follow(ctx, options.Clients, options.Namespace, f.publish) })
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	<-ctx.Done()
	return errors.Join(server.Close(), group.Wait())
}

func handler(f *feed) http.Handler {
	page, _ := fs.Sub(files, "page") // the name is valid
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.HandleFunc("GET /api/update", f.serveUpdate)
	mux.HandleFunc("GET /api/why", f.serveWhy)
	return guard(mux)
}

// guard keeps other sites from reading the cluster through the user's browser, and the page from reaching any.
func guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		// Any port will do, since a tunnel may have another.
		if host := strings.ToLower((&url.URL{Host: r.Host}).Hostname()); !slices.Contains([]string{"127.0.0.1", "::1", "localhost"}, host) {
			http.Error(w, "This page is served only to localhost and 127.0.0.1.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
