package artifact

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// build returns a signed artifact with one step.
func build(t testing.TB, by string) *Artifact {
	b := &Builder{Dir: t.TempDir()}
	blob, err := b.Blob(func(w Writer) error {
		added := w.Add(Record{Kind: File, Name: "f", Base: &Version{}, New: &Version{Mode: 0o100644, Size: 5}})
		_, err := io.WriteString(w, "hello")
		return errors.Join(added, err)
	})
	must(t, err)
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	a, err := b.Finish(Summary{By: by, Steps: []Step{{Blob: blob}}}, key)
	must(t, err)
	return a
}

func bytesOf(t testing.TB, a *Artifact) []byte {
	path := t.TempDir() + "/file"
	must(t, a.WriteFile(path))
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

// readAll returns who an artifact's file says it is by, and all its content.
func readAll(t testing.TB, path string, data []byte) (string, error) {
	must(t, os.WriteFile(path, data, 0o600))
	a, err := OpenFile(path)
	if err != nil {
		return "", err
	}
	defer a.Close()
	all := bytes.NewBufferString(a.Summary.By)
	for _, step := range a.Summary.Steps {
		err = errors.Join(err, a.Read(step, func(_ Record, content io.Reader) error {
			_, err := io.Copy(all, content)
			return err
		}))
	}
	return all.String(), err
}

func TestNoDamageGoesUnnoticed(t *testing.T) {
	path := t.TempDir() + "/file"
	whole := bytesOf(t, build(t, "dev "))
	for at := range whole {
		if whole[at] == 0 {
			continue // mostly padding
		}
		damaged := bytes.Clone(whole)
		damaged[at] ^= 1
		if got, err := readAll(t, path, damaged); err == nil && got != "dev hello" {
			t.Fatalf("with byte %d changed, it reads as %q", at, got)
		}
	}
}

func TestASignatureHoldsForOneArtifactOnly(t *testing.T) {
	honest, forged := build(t, "dev"), build(t, "another")
	key, holds := honest.Signer()
	if !holds {
		t.Error("its own signature does not hold")
	}
	forged.manifest.Annotations = honest.manifest.Annotations
	if claimed, holds := forged.Signer(); holds || claimed != key {
		t.Errorf("a copied signature gives the key %q, and holds: %v", claimed, holds)
	}
}

func TestSummariesPastALimitOrOfALaterFormatAreRefused(t *testing.T) {
	many, err := json.Marshal(Summary{Format: firstFormat, Steps: make([]Step, mostSteps+1)})
	must(t, err)
	if err := new(Summary).decode(many); !errors.Is(err, ErrRefused) {
		t.Errorf("too many steps: %v", err)
	}
	if err := new(Summary).decode([]byte(`{"format":3}`)); err == nil || !strings.Contains(err.Error(), "format 3") {
		t.Errorf("a later format: %v", err)
	}
}

func TestRecordsAreCountedOverAllSteps(t *testing.T) {
	a := &Artifact{records: mostRecords - 1}
	records := strings.NewReader(strings.Repeat(`{"is":"git"}`+"\n", 2))
	if err := a.decode(records, func(Record, io.Reader) error { return nil }); !errors.Is(err, ErrRefused) {
		t.Errorf("one record too many: %v", err)
	}
}

func FuzzRecords(f *testing.F) {
	f.Add(`{"is":"file","name":"d/f","base":{},"new":{"mode":33188,"size":2}}` + "\nx\n" +
		`{"is":"drop","name":"g"}` + "\n")
	f.Fuzz(func(t *testing.T, plain string) {
		_ = new(Artifact).decode(strings.NewReader(plain), func(r Record, content io.Reader) error { // most are refused
			path := "/" + string(r.Name) + "/"
			isUnclean := strings.Contains(path, "/../") || strings.Contains(path, "//")
			if r.Kind == File && (isUnclean || strings.Contains(path, "/.git/")) {
				t.Fatalf("it passed on the path %q", r.Name)
			}
			_, err := io.Copy(io.Discard, content)
			return err
		})
	})
}

func FuzzFile(f *testing.F) {
	f.Add(bytesOf(f, build(f, "dev ")))
	path := f.TempDir() + "/file"
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := readAll(t, path, data); err == nil && got != "dev hello" {
			t.Fatalf("it reads as %q", got)
		}
	})
}
