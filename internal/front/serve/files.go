package serve

import (
	"cmp"
	"context"
	"io/fs"

	"github.com/ws/ws/workspace"
)

type fileParams struct {
	inSandbox
	Path Bytes `json:"path"`
}

type stepResult struct {
	Step int `json:"step"`
}

// withFiles calls do with the files of a workspace, and with the present call's stream.
func (s *server) withFiles(ctx context.Context, p inSandbox, do func(workspace.Files, *stream) error) error {
	w, err := s.warmed(p.Workspace)
	if err != nil {
		return err
	}
	st, end, err := s.openStream(ctx)
	if err != nil {
		return err
	}
	defer end()
	return ofFile(do(w.Files(p.Sandbox.settings()), st))
}

func (s *server) read(ctx context.Context, p fileParams) (nothing, error) {
	return nothing{}, s.withFiles(ctx, p.inSandbox, func(files workspace.Files, st *stream) error {
		err := files.Read(st.ctx, string(p.Path), outputWriter{st, "stdout"})
		return cmp.Or(st.ctx.Err(), err) // the output of a cancelled call may be cut short
	})
}

type writeParams struct {
	fileParams
	Mode *fs.FileMode `json:"mode,omitempty"`
}

func (s *server) write(ctx context.Context, p writeParams) (result stepResult, _ error) {
	err := s.withFiles(ctx, p.inSandbox, func(files workspace.Files, st *stream) (err error) {
		content := st.reader()
		st.announce(nil)
		result.Step, err = files.Write(st.ctx, string(p.Path), content, p.Mode)
		return err
	})
	return result, err
}

type downloadParams struct {
	fileParams
	To Bytes `json:"to"`
}

func (s *server) download(ctx context.Context, p downloadParams) (nothing, error) {
	return nothing{}, s.withFiles(ctx, p.inSandbox, func(files workspace.Files, st *stream) error {
		return files.Download(st.ctx, string(p.Path), string(p.To))
	})
}

type uploadParams struct {
	fileParams
	From Bytes `json:"from"`
}

func (s *server) upload(ctx context.Context, p uploadParams) (result stepResult, _ error) {
	err := s.withFiles(ctx, p.inSandbox, func(files workspace.Files, st *stream) (err error) {
		result.Step, err = files.Upload(st.ctx, string(p.From), string(p.Path))
		return err
	})
	return result, err
}

type dirEntry struct {
	Name Bytes  `json:"name"`
	Kind string `json:"kind"`
}

type listResult struct {
	Entries []dirEntry `json:"entries"`
}

func (s *server) list(ctx context.Context, p fileParams) (listResult, error) {
	result := listResult{Entries: []dirEntry{}}
	err := s.withFiles(ctx, p.inSandbox, func(files workspace.Files, st *stream) error {
		entries, err := files.List(st.ctx, string(p.Path))
		for _, entry := range entries {
			result.Entries = append(result.Entries, dirEntry{Bytes(entry.Name), entry.Kind})
		}
		return err
	})
	return result, err
}

type removeParams struct {
	fileParams
	Recursive bool `json:"recursive,omitempty"`
}

func (s *server) remove(ctx context.Context, p removeParams) (result stepResult, _ error) {
	err := s.withFiles(ctx, p.inSandbox, func(files workspace.Files, st *stream) (err error) {
		result.Step, err = files.Remove(st.ctx, string(p.Path), p.Recursive)
		return err
	})
	return result, err
}
