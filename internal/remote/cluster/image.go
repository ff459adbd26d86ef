package cluster

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/net/registry"
	"github.com/ws/ws/internal/remote/kube"
	"github.com/ws/ws/internal/sandbox/image"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// A pod's image is the user's, with these layers on top, from the least often changed:
//
//	ws itself
//	a whole snapshot of the view, from this run or an earlier one
//	what has changed in the view since that
//	the orders, the directories that the task works in, and the user's settings of git

const ownProgram = "/proc/self/exe"

// reserved are the directories of a pod that can hold neither the project nor the task's home.
var reserved = []string{"/proc", "/sys", "/dev", "/.ws"}

// pushImage returns the digest of the pods' image, and the size of the view in it.
func (s *submission) pushImage(ctx context.Context, head *store.Head) (digest string, size int64, _ error) {
	p := s.workspace.Project
	base, done, err := image.Find(ctx, s.plan.Policy.Image)
	if err != nil {
		return "", 0, err
	}
	defer done()
	if err := s.checkWorkDir(ctx, base); err != nil {
		return "", 0, err
	}
	scratch, removeScratch, err := p.Store.Scratch(ctx)
	if err != nil {
		return "", 0, err
	}
	defer removeScratch()
	maker := layerMaker{dir: scratch, kind: types.OCILayer}
	if kind, _ := base.MediaType(); kind == types.DockerManifestSchema2 { // Find has read it
		maker.kind = types.DockerLayer
	}
	shot, err := s.takeSnapshot(ctx, head, maker)
	if err != nil {
		return "", 0, err
	}
	program, programErr := maker.make(s.writeProgram)
	orders, ordersErr := maker.make(func(archive *tar.Writer) error { return s.writeOrders(ctx, archive) })
	if err := errors.Join(programErr, ordersErr); err != nil {
		return "", 0, err
	}
	built, err := mutate.AppendLayers(base, program, shot.whole, shot.changes, orders)
	if err != nil {
		return "", 0, err
	}
	if err := s.send(ctx, built); err != nil {
		return "", 0, err
	}
	shot.remember()
	pushed, err := built.Digest()
	return pushed.String(), shot.size, err
}

func (s *submission) send(ctx context.Context, built v1.Image) error {
	visit := registry.Begin(ctx, s.repository)
	defer visit.Close()
	updates := make(chan v1.Update, 16)
	progress := s.workspace.Project.Progress("pushing the image (MiB)")
	go func() {
		for update := range updates {
			if progress != nil {
				progress(int(update.Complete>>20), int(update.Total>>20)+1)
			}
		}
	}()
	options := append(visit.Options(), remote.WithProgress(updates))
	err := remote.Write(s.repository.Tag(s.job.Name), built, options...)
	return visit.Explain(err)
}

// layerMaker writes the layers of a container image into a directory. The same content always gives the same layer.
type layerMaker struct {
	dir  string
	kind types.MediaType
}

// layer is a layer of a container image, and implements v1.Layer. Its exported fields are stored, as JSON.
type layer struct {
	Packed v1.Hash `json:"packed"` // the digest of the compressed archive
	Plain  v1.Hash `json:"plain"`  // the digest of the uncompressed archive
	Bytes  int64   `json:"bytes"`
	kind   types.MediaType
	file   string // "" if only the registry has the layer
}

func (l layer) Digest() (v1.Hash, error)             { return l.Packed, nil }
func (l layer) DiffID() (v1.Hash, error)             { return l.Plain, nil }
func (l layer) Size() (int64, error)                 { return l.Bytes, nil }
func (l layer) MediaType() (types.MediaType, error)  { return l.kind, nil }
func (l layer) Compressed() (io.ReadCloser, error)   { return os.Open(l.file) }
func (l layer) Uncompressed() (io.ReadCloser, error) { return nil, errors.ErrUnsupported } // pushing has no need of it

func (m layerMaker) make(fill func(*tar.Writer) error) (layer, error) {
	file, err := os.CreateTemp(m.dir, "")
	if err != nil {
		return layer{}, err
	}
	defer file.Close()
	packed, plain := sha256.New(), sha256.New()
	out := bufio.NewWriterSize(io.MultiWriter(file, packed), 256<<10)
	packer, _ := gzip.NewWriterLevel(out, gzip.BestSpeed) // the level is valid
	archive := tar.NewWriter(io.MultiWriter(packer, plain))
	if err := errors.Join(fill(archive), archive.Close(), packer.Close(), out.Flush()); err != nil {
		return layer{}, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	return layer{Packed: digestOf(packed), Plain: digestOf(plain), Bytes: size, kind: m.kind, file: file.Name()}, err
}

func digestOf(sum hash.Hash) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sum.Sum(nil))}
}

// put writes one file, directory or link to a tar archive. content is nil except for a regular file, and must then have
// v.Size bytes.
func put(archive *tar.Writer, path string, owner int, v overlay.Version, content io.Reader) error {
	header := &tar.Header{
		Name: path[1:], Mode: int64(v.Mode.Perm()), Uid: owner, Gid: owner, Linkname: v.Link,
		ModTime: time.Unix(0, v.Mtime), Format: tar.FormatPAX, // PAX keeps the exact times, which make needs
	}
	switch {
	case v.Mode.IsDir():
		header.Typeflag = tar.TypeDir
	case v.Mode.IsLink():
		header.Typeflag = tar.TypeSymlink
	default:
		header.Size = v.Size
	}
	if err := archive.WriteHeader(header); err != nil || content == nil {
		return err
	}
	_, err := io.CopyN(archive, content, v.Size)
	return err
}

func putData(archive *tar.Writer, path string, data []byte) error {
	return put(archive, path, 0, overlay.WithData(0o644, data), bytes.NewReader(data))
}

func putDir(archive *tar.Writer, path string, owner int, mode fsx.Mode) error {
	return put(archive, path, owner, overlay.Version{Mode: fsx.Dir | mode}, nil)
}

func (s *submission) writeProgram(archive *tar.Writer) error {
	program, err := os.Open(ownProgram)
	if err != nil {
		return err
	}
	defer program.Close()
	info, err := program.Stat()
	if err != nil {
		return err
	}
	return errors.Join(
		putDir(archive, fsx.Parent(kube.Program), 0, 0o755),
		put(archive, kube.Program, 0, overlay.Version{Mode: fsx.Regular | 0o755, Size: info.Size()}, program),
		putData(archive, kube.Authority, authorities(s.workspace.Project)),
	)
}

// authorities returns the CA certificates that the user's machine trusts. A pod needs them to push, and the user's
// image may have none.
func authorities(p *project.Project) []byte {
	bundles := []string{
		p.Getenv("SSL_CERT_FILE"),
		"/etc/ssl/certs/ca-certificates.crt",
		"/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/ssl/cert.pem",
	}
	for _, path := range bundles {
		if data, err := os.ReadFile(path); err == nil && !bytes.Contains(data, []byte("PRIVATE KEY")) {
			return data
		}
	}
	return nil
}

func (s *submission) writeOrders(ctx context.Context, archive *tar.Writer) error {
	p := s.workspace.Project
	// The task needs to write beside the project, and must not be given the system's own directories.
	root := p.Root
	if strings.Count(root, "/") < 2 || fsx.WithinAny(root, reserved) {
		root = "/workspace/" + fsx.Base(root)
	}
	dir := root
	if started := string(s.plan.Record.Dir); fsx.Within(started, p.Root) {
		dir += fsx.Rest(started, p.Root)
	}
	base, release, err := s.plan.OpenImage(ctx)
	if err != nil {
		return err
	}
	defer release()
	home := homeIn(base, root)
	data, err := json.Marshal(orders{
		Home:      text.Raw(home),
		Argv:      text.Convert[text.Raw](s.command.Argv),
		Env:       text.Convert[text.Raw](s.env),
		Root:      text.Raw(root),
		Dir:       text.Raw(dir),
		Workspace: s.workspace.Name,
		Timeout:   s.plan.Policy.Timeout,
		Tasks:     s.plan.Policy.Pids,
		Secrets:   s.settings.Secrets,
	})
	if err != nil {
		return err
	}
	dirs := taskDirs{}
	dirs.addWayTo(home)
	dirs.addWorkplaces(fsx.Parent(root))
	return errors.Join(
		dirs.addHome(base, home, root),
		putData(archive, ordersFile, data),
		dirs.put(archive),
		putGitSettings(archive, base, home, s.plan.GitFiles(ctx, podHome)),
	)
}

// taskDirs holds, by path, the directories that the task can write in and those that lead to them. Some container
// runtimes refuse a layer that has a path twice.
type taskDirs map[string]taskDir

type taskDir struct {
	owner int
	mode  fsx.Mode
}

// addWorkplaces adds the directories that every task needs. parent is the project's.
func (d taskDirs) addWorkplaces(parent string) {
	d.addWayTo(parent)
	d[podHome] = taskDir{kube.User, 0o700}
	d["/tmp"] = taskDir{0, 0o1777}
	d[parent] = taskDir{kube.User, modeOnTheWay(parent)}
}

func (d taskDirs) addWayTo(dir string) {
	for above := fsx.Parent(dir); above != "/"; above = fsx.Parent(above) {
		d[above] = taskDir{0, modeOnTheWay(above)}
	}
}

func (d taskDirs) put(archive *tar.Writer) error {
	for _, path := range slices.SortedFunc(maps.Keys(d), fsx.Compare) {
		if err := putDir(archive, path, d[path].owner, d[path].mode); err != nil {
			return err
		}
	}
	return nil
}

func modeOnTheWay(dir string) fsx.Mode {
	if dir == "/tmp" || dir == "/var/tmp" {
		return 0o1777
	}
	return 0o755
}
