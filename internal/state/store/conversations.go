package store

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/ws/ws/internal/base/fsx"
)

// The ID of the conversation that an agent last held in a workspace is in the file conversations/WORKSPACE/KEY. The key
// stands for the agent and its working directory, since agents keep conversations by directory. The files are not in
// the workspace's Folder, because conversations outlast a discard.

func (s *Store) conversationsOf(workspace string) string {
	return s.dir + "/conversations/" + workspace
}

func conversationKey(agent, dir string) string {
	return fmt.Sprintf("%s-%.8x", agent, sha256.Sum256([]byte(dir)))
}

// NoteConversation stores the ID of the conversation that an agent, started in dir, is holding in a workspace.
func (s *Store) NoteConversation(workspace, agent, dir, id string) error {
	if err := fsx.MkdirAll(s.fs, s.conversationsOf(workspace)); err != nil {
		return err
	}
	return fsx.WriteFile(s.fs, s.conversationsOf(workspace)+"/"+conversationKey(agent, dir), []byte(id), false)
}

// Conversations returns, by workspace, the IDs that NoteConversation has stored for an agent and a directory.
func (s *Store) Conversations(agent, dir string) map[string]string {
	ids := map[string]string{}
	workspaces, _ := s.fs.ReadDir(s.conversationsOf("")) // there are none before the first turn
	for _, name := range workspaces {
		id, err := fsx.ReadFile(s.fs, s.conversationsOf(name)+"/"+conversationKey(agent, dir))
		if err == nil {
			ids[name] = string(id)
		}
	}
	return ids
}

// MoveConversations gives a workspace's conversations to its new name.
func (s *Store) MoveConversations(from, to string) error {
	err := fsx.RemoveAll(s.fs, s.conversationsOf(to))
	if !s.probe(s.conversationsOf(from)).Exists() {
		return err
	}
	return errors.Join(err, s.fs.Rename(s.conversationsOf(from), s.conversationsOf(to), 0))
}
