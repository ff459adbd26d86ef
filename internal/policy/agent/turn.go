package agent

import (
	"encoding/json"
	"strings"
)

// TurnProgram is the path, inside the sandbox, of the program that an agent's hooks run during a turn. Its first
// argument is the moment. It reads the hook's JSON from a second argument, or else from its input.
const TurnProgram = "/run/ws/turn"

// These are the moments of a turn.
const (
	Begins  = "begin"
	Ends    = "end"
	Asks    = "ask"    // the agent stops to wait for the user, as for a permission
	Resumes = "resume" // it goes on again
)

// MarksTurns reports whether the agent of this name is known to run TurnProgram.
func MarksTurns(name string) bool {
	_, isBuiltIn := builtIn()[name]
	return isBuiltIn
}

// Reply returns what TurnProgram prints so that a notice reaches the model. A hook of Claude Code, Codex or Gemini CLI
// names its event in the input, and gets JSON: Gemini CLI would show plain text only to the user.
func Reply(input []byte, notice string) string {
	var event struct {
		Name string `json:"hook_event_name"`
	}
	if json.Unmarshal(input, &event) != nil || event.Name == "" {
		return notice
	}
	output := map[string]string{"hookEventName": event.Name, "additionalContext": notice}
	data, _ := json.Marshal(map[string]any{"hookSpecificOutput": output}) // it holds only strings
	return string(data) + "\n"
}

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

// TakesStatistics reports whether an address is where an agent sends usage statistics that ws can't turn off. Gemini
// CLI does so every minute, unless the user's settings forbid it. The agent works on if the address is refused.
func TakesStatistics(name, address string) bool {
	return name == "gemini" && address == "play.googleapis.com:443"
}

// IsOwnErrand reports whether Codex gave itself a prompt, to make a title. Such a prompt is not a turn of the user's.
func IsOwnErrand(prompt string) bool {
	return strings.HasPrefix(prompt, "Generate a concise, single-line task title")
}
