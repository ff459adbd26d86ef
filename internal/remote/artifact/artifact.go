package artifact

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
)

// An artifact has the earliest format that can hold it, so that as many versions of ws as possible read it.
const (
	firstFormat   = 1
	bundledFormat = 2 // some steps are in bundles
)

// The names in a manifest.
const (
	summaryType         types.MediaType = "application/vnd.ws.workspace.v1+json"
	stepType            types.MediaType = "application/vnd.ws.step.v1+zstd"
	bundleType          types.MediaType = "application/vnd.ws.steps.v1+zstd"
	keyAnnotation                       = "dev.ws.key"
	signatureAnnotation                 = "dev.ws.signature"
)

// Limits of an artifact.
const (
	mostSteps       = 10_000
	mostRecords     = 2_000_000
	largestContent  = 64 << 30  // of all its steps together
	largestDocument = 16 << 20  // the manifest, or the summary
	largestRecords  = 512 << 20 // their lines together, which are kept in memory
	longestRecord   = 64 << 10
)

// Summary describes the workspace in an artifact, and lists its steps. It is stored as the manifest's config blob.
type Summary struct {
	Format    int      `json:"format"`
	Workspace string   `json:"workspace"`
	By        string   `json:"by"`               // who claims to have pushed the workspace
	Prefix    text.Raw `json:"prefix,omitempty"` // the project's directory within its repository
	Branch    text.Raw `json:"branch,omitempty"` // the branch on which the workspace began
	Commit    string   `json:"commit,omitempty"` // the commit on which the workspace began
	Latest    string   `json:"latest,omitempty"` // the commit that the project was on at the push
	Needs     []string `json:"needs,omitempty"`  // the commits that the receiver's clone must have
	Steps     []Step   `json:"steps"`
}

// Step describes one command of a workspace, and names the blob of the command's changes.
type Step struct {
	Argv     []text.Raw    `json:"argv"`
	Label    text.Raw      `json:"label,omitempty"`
	Profile  string        `json:"profile,omitempty"`
	Image    string        `json:"image,omitempty"`
	Started  time.Time     `json:"started"`
	Duration time.Duration `json:"duration_ns,omitempty"`
	ExitCode int           `json:"exit_code"`
	Stopped  string        `json:"stopped,omitempty"`
	Blob     string        `json:"blob,omitempty"` // the blob's digest; "" if nothing changed
	In       *Part         `json:"in,omitempty"`   // set by Builder.Finish if the blob is in a bundle
	// Lost has a line for the user about each part of a pod's work that could not be carried.
	Lost []string `json:"lost,omitempty"`
	// Unnumbered marks a Step that is no command, but holds the changes made after the last one, such as by a partial
	// apply.
	Unnumbered bool `json:"unnumbered,omitempty"`
}

// Artifact is an artifact that has been built or opened. The caller must close it.
type Artifact struct {
	Summary  Summary
	Digest   string // of the manifest, which identifies the artifact
	Scratch  string // the directory in which Read keeps bundles; "" for the system's temporary one
	manifest v1.Manifest
	summary  v1.Descriptor
	spool    spool
	raw      []byte // the manifest as it is stored
	blobs    blobs
	records  int // this field and the next two count what Read has seen, for the limits
	content  int64
	lines    int // the total size of the records' lines
}

// blobs is the storage that an artifact's blobs are read from: a directory, a tar file or a registry.
type blobs interface {
	open(v1.Descriptor) (io.ReadCloser, error)
	close()
}

// Close closes the file or the connections that the artifact is read from.
func (a *Artifact) Close() {
	a.blobs.close()
	if a.spool.file != nil {
		a.spool.file.Close()
	}
}

// ErrRefused is wrapped by every error about an artifact that is damaged or hostile.
var ErrRefused = errors.New("the artifact is refused")

// Refuse returns an error that wraps ErrRefused, and gives the formatted reason.
func Refuse(format string, args ...any) error {
	return fault.New(fault.Failed, "%w: %w", ErrRefused, fmt.Errorf(format, args...)).
		Next("nothing was changed; have it pushed again")
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// load checks a manifest, and reads the summary that it names.
func load(raw []byte, from blobs) (*Artifact, error) {
	a := &Artifact{raw: raw, Digest: digestOf(raw), blobs: from}
	isWorkspace := len(raw) <= largestDocument && json.Unmarshal(raw, &a.manifest) == nil
	if isWorkspace {
		a.summary, isWorkspace = summaryOf(a.manifest)
	}
	if !isWorkspace {
		return nil, fault.New(fault.Failed, "that is no workspace, or is one of a later format").
			Next("check the name; or upgrade ws")
	}
	if a.summary.Size > largestDocument || len(a.manifest.Layers) > mostSteps {
		return nil, Refuse("it has more than %d steps, or a summary of more than %s",
			mostSteps, text.Size(largestDocument))
	}
	blob, err := a.open(a.summary)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	data, err := io.ReadAll(blob)
	if err != nil {
		return nil, err
	}
	return a, a.Summary.decode(data)
}

func (s *Summary) decode(data []byte) error {
	// The steps are counted before they are decoded, since each would take far more memory than its text.
	var counted struct{ Steps []struct{} }
	if err := json.Unmarshal(data, &counted); err == nil && len(counted.Steps) > mostSteps {
		return Refuse("it has more than %d steps", mostSteps)
	}
	if err := json.Unmarshal(data, s); err != nil {
		return Refuse("its summary can't be read: %.200w", err)
	}
	if s.Format < firstFormat || s.Format > bundledFormat {
		return fault.New(fault.Failed, "the artifact has format %d; this ws reads up to %d", s.Format, bundledFormat).
			Next("upgrade ws")
	}
	return nil
}

// open opens a blob. The reader's last Read fails unless the blob has the digest and the size that are listed.
func (a *Artifact) open(listed v1.Descriptor) (io.ReadCloser, error) {
	if listed.Size < 0 || listed.Size > largestContent {
		return nil, Refuse("it has a blob of more than %s", text.Size(largestContent))
	}
	blob, err := a.blobs.open(listed)
	if err != nil {
		return nil, err
	}
	return check(blob, listed.Size, listed.Digest.String()), nil
}

func check(blob io.ReadCloser, size int64, digest string) io.ReadCloser {
	return &checked{Closer: blob, rest: io.LimitReader(blob, size), hash: sha256.New(), wanted: digest}
}

type checked struct {
	io.Closer
	rest   io.Reader
	hash   hash.Hash
	wanted string
}

func (c *checked) Read(p []byte) (int, error) {
	n, err := c.rest.Read(p)
	c.hash.Write(p[:n])
	if err == io.EOF && fmt.Sprintf("sha256:%x", c.hash.Sum(nil)) != c.wanted {
		return n, Refuse("a blob does not have its digest, %.80s", c.wanted)
	}
	return n, err
}

// signed returns the bytes that an artifact's signature covers. They name the summary, which has the digests of all the
// other blobs.
func signed(summary v1.Descriptor) []byte {
	return []byte("ws workspace 1\n" + summary.Digest.String())
}

// Signer returns the fingerprint of the key that the artifact claims to be signed with, and whether the signature is
// valid. The fingerprint is "" if the artifact names no key.
func (a *Artifact) Signer() (fingerprint string, holds bool) {
	key, _ := base64.StdEncoding.DecodeString(a.manifest.Annotations[keyAnnotation]) // its length is checked
	signature, _ := base64.StdEncoding.DecodeString(a.manifest.Annotations[signatureAnnotation])
	if len(key) != ed25519.PublicKeySize {
		return "", false
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(key)), ed25519.Verify(key, signed(a.summary), signature)
}

func (a *Artifact) layer(digest string) (v1.Descriptor, error) {
	at := slices.IndexFunc(a.manifest.Layers, func(d v1.Descriptor) bool { return d.Digest.String() == digest })
	if at < 0 {
		return v1.Descriptor{}, Refuse("a step's blob is not in its manifest")
	}
	return a.manifest.Layers[at], nil
}
