package session

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/sqlite"
	"github.com/ws/ws/internal/policy/agent"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// agentPaths returns the real paths that some paths of the agent's preset stand for.
func (t *task) agentPaths(list ...string) []string {
	paths := t.policy.Preset.User.Paths(list...)
	for i := range paths {
		paths[i] = project.Resolve(paths[i])
	}
	return paths
}

// shareConversations makes the policy share the agent's conversations with the task. It creates their directories and
// databases if need be. The caller must call release when the command has ended.
func (t *task) shareConversations() (release func(), err error) {
	var held []*os.File
	release = func() {
		for _, file := range held {
			file.Close()
		}
	}
	preset := t.policy.Preset
	for _, dir := range t.agentPaths(slices.Concat(preset.Conversations, preset.Memory)...) {
		err = errors.Join(err, os.MkdirAll(dir, 0o700))
	}
	for _, marker := range preset.Markers {
		err = errors.Join(err, createOnce(marker.Path, []byte(marker.Content)))
	}
	t.policy.Conversations = t.agentPaths(preset.Conversations...)
	for _, dir := range t.agentPaths(preset.Logs...) {
		t.policy.Conversations = append(t.policy.Conversations, agent.LogsAbout(dir, t.project.Root)...)
	}
	for _, database := range t.agentPaths(t.policy.Preset.Databases...) {
		file, failure := holdDatabase(database)
		held = append(held, file)
		err = errors.Join(err, failure)
		t.policy.Conversations = append(t.policy.Conversations, database, database+sqlite.Log, database+sqlite.Index)
	}
	if err != nil {
		release()
		return nil, fault.New(fault.Failed, "the conversations of %s have no place: %w", t.policy.Agent, err)
	}
	return release, nil
}

// holdDatabase makes sure that all the files of a SQLite database exist, and that they stay until the returned file is
// closed. Each of them is a mount of its own.
func holdDatabase(path string) (*os.File, error) {
	if err := errors.Join(os.MkdirAll(fsx.Parent(path), 0o700), createOnce(path, sqlite.Empty())); err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := sqlite.Hold(file); err != nil {
		return file, err
	}
	return file, errors.Join(createOnce(path+sqlite.Log, nil), createOnce(path+sqlite.Index, nil))
}

func createOnce(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// agentFiles returns the part of a run's record that is about its agent. The result is zero if the command is no agent.
func (t *task) agentFiles() store.AgentFiles {
	preset := t.policy.Preset
	if t.policy.Agent == "" {
		return store.AgentFiles{}
	}
	logins := t.agentPaths(preset.Login...)
	private := t.agentPaths(slices.Concat(preset.Private, preset.Logs)...)
	for _, login := range logins {
		private = append(private, login+".*") // its lock, and its next version
	}
	return store.AgentFiles{
		Name:     t.policy.Agent,
		Private:  text.Convert[text.Raw](slices.DeleteFunc(private, t.isInProject)),
		Logins:   text.Convert[text.Raw](slices.DeleteFunc(logins, t.isInProject)),
		Logs:     text.Convert[text.Raw](slices.DeleteFunc(t.agentPaths(preset.Logs...), t.isInProject)),
		Brokered: t.usesBroker(),
		Withheld: text.Convert[text.Raw](t.withheldLogins()),
		Runs:     preset.Runs,
	}
}

// isInProject reports whether a file of the agent's lies in the project. Changes to such a file are always the user's
// to review.
func (t *task) isInProject(path string) bool {
	return fsx.Within(path, t.project.Root) && t.project.Root != t.project.Home
}

// prepareAgent writes the preset's files into the agent's private layer. It returns the files that belong in /run
// instead.
func (t *task) prepareAgent(files store.AgentFiles) (inRun []sandbox.File, _ error) {
	if files.Name == "" {
		return nil, nil
	}
	program, err := os.Executable()
	inRun = []sandbox.File{{Path: agent.TurnProgram, Link: program}}
	for _, file := range t.policy.Preset.Files {
		for _, path := range t.agentPaths(file.Path) {
			if fsx.Beneath(path, "/run/ws") {
				inRun = append(inRun, sandbox.File{Path: path, Content: file.Content})
				continue
			}
			at := backend.PrivateLayer(t.workspace.Folder(), files.Name) + path
			err = errors.Join(err, fsx.RemoveAll(fsx.Disk, at), fsx.MkdirAll(fsx.Disk, fsx.Parent(at)))
			err = errors.Join(err, fsx.WriteFile(fsx.Disk, at, []byte(file.Content), false))
		}
	}
	if err := errors.Join(err, backend.RenewPrivate(t.workspace.Folder(), files)); err != nil {
		return nil, fmt.Errorf("the private files of %s: %w", files.Name, err)
	}
	return inRun, nil
}
