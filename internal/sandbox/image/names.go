package image

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
)

func (c Cache) nameFile(reference string) string {
	return fmt.Sprintf("%s/names/%x", c.Dir, fsx.HashBytes([]byte(reference)))
}

// digestsOf returns the digests that a registry's reference has stood for, the latest first.
func (c Cache) digestsOf(reference string) []string {
	latest, _ := os.ReadFile(c.nameFile(reference)) // without either file, the registry is asked
	earlier, _ := os.ReadFile(c.nameFile(reference) + ".earlier")
	return strings.Fields(string(latest) + " " + string(earlier))
}

// name records what a reference stands for now. It keeps the earlier digests whose images are still there.
func (c Cache) name(reference, digest string) error {
	earlier := slices.DeleteFunc(c.digestsOf(reference), func(other string) bool {
		return other == digest || !fsx.Probe(c.dirOf(other)).Exists()
	})
	if err := replace(c.nameFile(reference)+".earlier", strings.Join(earlier, " ")); err != nil {
		return err
	}
	return replace(c.nameFile(reference), digest)
}

// replace writes a file so that no reader finds half of it.
func replace(path, content string) error {
	part := path + "." + rand.Text()
	if err := os.WriteFile(part, []byte(content), 0o600); err != nil {
		return errors.Join(err, os.Remove(part))
	}
	return os.Rename(part, path)
}
