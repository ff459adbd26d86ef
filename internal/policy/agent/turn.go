package agent

import (
	"encoding/json"
	"strings"
)

// TurnProgram is what an agent's hooks run, with begin or end.
// It reads JSON from a further argument, or else from its input.
const TurnProgram = "/run/ws/turn"

const (
	begins = "begin"
	ends   = "end"
)

// Begins reports whether TurnProgram's first argument is that for the start of a turn.
func Begins(moment string) bool { return moment == begins }

// Prompt returns, as one line, the prompt in what a hook is given; "" if it has none.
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

// IsOwnErrand reports whether a prompt is one that Codex gives itself, beside the user's turn.
func IsOwnErrand(prompt string) bool {
	return strings.HasPrefix(prompt, "Generate a concise, single-line task title")
}
