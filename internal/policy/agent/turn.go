package agent

import (
	"encoding/json"
	"strings"
)

// TurnProgram is the path, inside the sandbox, of the program that an agent's hooks run as a turn begins or ends. Its
// first argument is "begin" or "end". It reads the hook's JSON from a second argument, or else from its input.
const TurnProgram = "/run/ws/turn"

const (
	begins = "begin"
	ends   = "end"
)

// Begins reports whether TurnProgram's first argument marks the start of a turn.
func Begins(moment string) bool { return moment == begins }

// Prompt returns the user's prompt from a hook's JSON, as one line. It returns "" if there is no prompt.
func Prompt(input []byte) string {
	var event struct {
		Prompt   string
		Messages []string `json:"input-messages"`
	}
	_ = json.Unmarshal(input, &event) // the turn then has no label
	if len(event.Messages) > 0 {
		event.Prompt = event.Messages[len(event.Messages)-1]
	}
	return strings.Join(strings.Fields(event.Prompt), " ")
}

// IsOwnErrand reports whether Codex gave itself a prompt, to make a title. Such a prompt is not a turn of the user's.
func IsOwnErrand(prompt string) bool {
	return strings.HasPrefix(prompt, "Generate a concise, single-line task title")
}
