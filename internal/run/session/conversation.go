package session

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy/agent"
)

// conversationMark starts a message from agent.TurnProgram. The ID of the agent's conversation follows.
const conversationMark = questionMark + "conversation "

// noteConversation remembers the conversation that the command's agent is holding.
func (t *task) noteConversation(id string) (answer checkpointAnswer) {
	if t.policy.Agent == "" || !agent.IsConversationID(id) {
		return checkpointAnswer{Error: "that is no conversation of an agent"}
	}
	if err := t.project.Store.NoteConversation(t.workspace.Name, t.policy.Agent, t.command.Dir, id); err != nil {
		t.project.Notify("this conversation can be continued only by its ID, " + id + ": " + err.Error())
	}
	return answer
}

// continueOwnConversation changes an agent's arguments, if they ask for the latest conversation, so that they name the
// one that this workspace last held. If no workspace has held any, the agent chooses among those held outside ws.
func (t *task) continueOwnConversation() error {
	name, argv := t.command.Sandbox.Agent, t.command.Argv
	if name == "" {
		return nil
	}
	fixed := t.config.Agents()[name].Command
	if len(argv) < len(fixed) || !slices.Equal(argv[:len(fixed)], fixed) {
		return nil
	}
	latest, isAsked := agent.FindLatest(name, argv[len(fixed):])
	if !isAsked {
		return nil
	}
	ids := t.project.Store.Conversations(name, t.command.Dir)
	maps.DeleteFunc(ids, func(_, id string) bool { return !agent.IsConversationID(id) }) // cut short by a crash
	if t.command.Siblings != nil {
		return fault.New(fault.Usage, "attempts can't all continue one conversation, since each would write to it").
			Next("start new ones, or name a conversation with %s %s and have %s fork it",
				latest.Flag, cmp.Or(ids[t.workspace.Name], "ID"), name)
	}
	if id := ids[t.workspace.Name]; id != "" {
		t.command.Argv = slices.Concat(fixed, latest.As(id))
		return nil
	}
	if len(ids) == 0 {
		return nil
	}
	var others []string
	for _, workspace := range slices.Sorted(maps.Keys(ids)) {
		others = append(others, ids[workspace]+" in "+workspace)
	}
	return fault.New(fault.Usage, "workspace %q has no conversation with %s to continue", t.workspace.Name, name).
		Next("start a new one, or name another with %s ID: %s", latest.Flag, text.Some(others, 3))
}
