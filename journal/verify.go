//go:build unix

package journal

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/ws/ws/internal/fsx"
)

type signature struct {
	Key       []byte `json:"key"`
	Signature []byte `json:"signature"`
}

func signed(hash string) []byte { return []byte("ws journal 1 " + hash) }

// Sign appends a signature of everything so far.
func (l *Log) Sign(key ed25519.PrivateKey) error {
	data, err := json.Marshal(signature{key.Public().(ed25519.PublicKey), ed25519.Sign(key, signed(l.head.Hash))})
	if err != nil {
		return err
	}
	return l.Append(typeSignature, data)
}

// Report is what Verify read.
type Report struct {
	Files      []string
	Records    int
	Signatures int
	Head       Head
}

// Verify checks every record of the log in dir: checksums, the chain, and that
// key made each signature. If known is not zero, that record must be there too,
// which is the only way to tell that the end was cut off.
func Verify(dir string, key ed25519.PublicKey, known Head) (Report, error) {
	return verify(fsx.Disk, dir, key, known)
}

var errExpired = errors.New("it has expired or was deleted; check against a later head")

func verify(fs fsx.FS, dir string, key ed25519.PublicKey, known Head) (report Report, _ error) {
	numbers, err := segments(fs, dir)
	if err != nil {
		return report, err
	}
	found := known == Head{}
	for i, number := range numbers {
		path, data, err := readSegment(fs, dir, number)
		report.Files = append(report.Files, path)
		if err != nil {
			return report, err
		}
		lines, length, err := split(path, data)
		if err != nil {
			return report, err
		}
		if i < len(numbers)-1 && (length < len(data) || len(lines) == 0 || !hasType(lines[len(lines)-1], typeSignature)) {
			return report, &DamageError{path, length, "a closed segment does not end with its signature"}
		}
		if i == len(numbers)-1 && path != segmentPath(dir, number) {
			return report, missing(dir, number+1)
		}
		offset := 0
		for _, line := range lines {
			r, err := report.Head.follow(path, offset, line)
			if err != nil {
				return report, err
			}
			if report.Records == 0 && r.Seq != 1 && (number == 1 || r.Type != TypeSnapshot) {
				return report, &DamageError{path, offset, "the first records are missing"}
			}
			if r.Type == typeSignature {
				var s signature
				if json.Unmarshal(r.Data, &s) != nil || len(key) == 0 || !ed25519.Verify(key, signed(r.Prev), s.Signature) {
					return report, &DamageError{path, offset, "a signature was not made with this user's key over these records"}
				}
				report.Signatures++
			}
			found = found || report.Head.Hash == known.Hash
			report.Records++
			offset += len(line)
		}
	}
	if oldest := report.Head.Seq - int64(report.Records) + 1; !found && known.Seq > 0 && known.Seq < oldest {
		return report, fmt.Errorf("the journal starts at record %d, after the head %d: %w", oldest, known.Seq, errExpired)
	} else if !found {
		return report, fmt.Errorf("the journal ends at record %d and does not hold the head %s: it was cut short or rewritten",
			report.Head.Seq, known.Hash)
	}
	return report, nil
}
