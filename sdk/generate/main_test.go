//go:build linux

package main

import (
	"bytes"
	"os"
	"testing"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	for name, want := range files() {
		if got, err := os.ReadFile("../" + name); err != nil || !bytes.Equal(got, want) {
			t.Errorf("sdk/%s differs from the Go types (%v); run: go run ./sdk/generate\n"+
				"Once a version is released, raise serve.Revision for an addition, or else serve.Protocol.", name, err)
		}
	}
}
