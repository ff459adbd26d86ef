package agent

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// Each agent has a flag that continues the project's latest conversation, whichever workspace that was held in. So the
// hooks for turns report the ID of each conversation, and ws replaces that flag with the one that takes an ID.

// Conversation returns the ID of the conversation that a hook's JSON is about, or "" if it names none.
func Conversation(input []byte) string {
	var event struct {
		Session string `json:"session_id"`
		Thread  string `json:"thread-id"`
	}
	_ = json.Unmarshal(input, &event) // the conversation is then not known
	return cmp.Or(event.Session, event.Thread)
}

// IsConversationID reports whether text from a task can be an ID. No ID can be taken for a flag or a path.
func IsConversationID(id string) bool { return regexp.MustCompile(`^\w[\w-]{0,127}$`).MatchString(id) }

// Latest is a request, in an agent's arguments, to continue the latest conversation.
type Latest struct {
	Flag string // what names a conversation instead, such as "--resume"; for Codex, the subcommand

	before, after []string // the arguments around Flag and its ID
}

// As returns the arguments that continue the conversation with an ID instead.
func (l Latest) As(id string) []string { return slices.Concat(l.before, []string{l.Flag, id}, l.after) }

// FindLatest looks for such a request in the arguments that the user has given a built-in agent.
func FindLatest(agent string, args []string) (_ Latest, isAsked bool) {
	flags := args
	if end := slices.Index(args, "--"); end >= 0 {
		flags = args[:end]
	}
	find := func(spellings ...string) int {
		return slices.IndexFunc(flags, func(arg string) bool { return slices.Contains(spellings, arg) })
	}
	replace := func(at, count int, flag string) (Latest, bool) {
		if at < 0 {
			return Latest{}, false
		}
		return Latest{flag, args[:at], args[at+count:]}, true
	}
	switch agent {
	case "claude":
		if at := find("-cp", "-pc"); at >= 0 {
			return Latest{"--resume", args[:at], append([]string{"-p"}, args[at+1:]...)}, true
		}
		return replace(find("-c", "--continue"), 1, "--resume")
	case "opencode", "pi":
		return replace(find("-c", "--continue"), 1, "--session")
	case "codex": // the ID is the subcommand's first argument
		if at, last := find("resume", "fork"), find("--last"); at >= 0 && last > at {
			return Latest{args[at], args[:at], slices.Concat(args[at+1:last], args[last+1:])}, true
		}
	case "gemini": // its flag means the latest if it has no value
		at := find("-r", "--resume")
		switch {
		case at < 0:
			return replace(find("-r=latest", "--resume=latest", "--resume="), 1, "--resume")
		case at+1 == len(args) || strings.HasPrefix(args[at+1], "-"):
			return replace(at, 1, "--resume")
		case args[at+1] == "latest" || args[at+1] == "":
			return replace(at, 2, "--resume")
		}
	}
	return Latest{}, false
}
