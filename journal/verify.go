package journal

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/ws/ws/internal/base/fsx"
)

type signature struct {
	Key       []byte `json:"key"`
	Signature []byte `json:"signature"`
}

func signed(hash string) []byte { return []byte("ws journal 1 " + hash) }

// Sign appends a signature of all the records so far.
func (l *Log) Sign(key ed25519.PrivateKey) error {
	data, err := json.Marshal(signature{key.Public().(ed25519.PublicKey), ed25519.Sign(key, signed(l.end.Hash))})
	if err != nil {
		return err
	}
	return l.Append(typeSignature, data)
}

// Report says what Verify has checked.
type Report struct {
	Files      []string // the paths of the segments
	Records    int
	Signatures int
	Head       End // the last record
}

var errExpired = errors.New("it has expired or was deleted; check against a later head")

// Verify checks every record of the log in dir: its checksum, its place in the chain, and for a signature that key made
// it. If known is not zero, the log must also hold that record, which is the only way to tell that records were cut off
// the end.
func Verify(fs fsx.FS, dir string, key ed25519.PublicKey, known End) (Report, error) {
	numbers, err := segments(fs, dir)
	if err != nil {
		return Report{}, err
	}
	v := verifier{key: key, known: known, found: known == End{}}
	for i, number := range numbers {
		if err := v.segment(fs, dir, number, i == len(numbers)-1); err != nil {
			return v.Report, err
		}
	}
	return v.Report, v.checkKnown()
}

// verifier holds the state of one call of Verify.
type verifier struct {
	Report
	key   ed25519.PublicKey
	known End
	found bool // the known record has been seen, or none was given
}

func (v *verifier) segment(fs fsx.FS, dir string, number int, last bool) error {
	path, data, err := readSegment(fs, dir, number)
	v.Files = append(v.Files, path)
	if err != nil {
		return err
	}
	lines, length, err := split(path, data)
	if err != nil {
		return err
	}
	isClosed := length == len(data) && len(lines) > 0 && hasType(lines[len(lines)-1], typeSignature)
	if !last && !isClosed {
		return &DamageError{path, length, "a closed segment does not end with its signature"}
	}
	if last && path != segmentPath(dir, number) {
		return missing(dir, number+1)
	}
	offset := 0
	for _, line := range lines {
		r, err := v.Head.follow(path, offset, line)
		if err != nil {
			return err
		}
		mayComeFirst := r.Seq == 1 || (number != 1 && r.Type == TypeSummary)
		if v.Records == 0 && !mayComeFirst {
			return &DamageError{path, offset, "the first records are missing"}
		}
		if r.Type == typeSignature {
			if !signedWith(v.key, r) {
				return &DamageError{path, offset, "a signature was not made with this user's key over these records"}
			}
			v.Signatures++
		}
		if v.Head.Hash == v.known.Hash {
			v.found = true
		}
		v.Records++
		offset += len(line)
	}
	return nil
}

func signedWith(key ed25519.PublicKey, r Record) bool {
	var s signature
	if err := json.Unmarshal(r.Data, &s); err != nil {
		return false
	}
	return len(key) > 0 && ed25519.Verify(key, signed(r.Prev), s.Signature)
}

// checkKnown returns an error that says why the known record was not found, once the whole log has been read.
func (v *verifier) checkKnown() error {
	if v.found {
		return nil
	}
	oldest := v.Head.Seq - int64(v.Records) + 1
	if v.known.Seq > 0 && v.known.Seq < oldest {
		return fmt.Errorf("the journal starts at record %d, after the head %d: %w", oldest, v.known.Seq, errExpired)
	}
	return fmt.Errorf("the journal ends at record %d and does not hold the head %s: it was cut short or rewritten",
		v.Head.Seq, v.known.Hash)
}
