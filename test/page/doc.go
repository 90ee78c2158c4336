// Package page tests the page of kubectl muster ui in headless Chromium, against the sandbox.
package page
