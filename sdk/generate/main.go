//go:build linux

// Generate writes sdk/schema.json from the Go types of "ws serve", and each SDK's types from that schema. Run it at the
// top of the repository:
//
//	go run ./sdk/generate
package main

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"
)

func main() {
	for name, content := range files() {
		if err := os.WriteFile(filepath.Join("sdk", name), content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// files returns the content of each generated file, by its path in the folder sdk.
func files() map[string][]byte {
	protocol := describe()
	encoded, err := json.MarshalIndent(protocol, "", "  ")
	if err != nil {
		panic(err)
	}
	return map[string][]byte{
		"schema.json":               append(encoded, '\n'),
		"python/ws_sandbox/wire.py": python(protocol),
		"typescript/src/wire.ts":    typescript(protocol),
	}
}
