//go:build linux

package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// acpMessage holds what the stand-ins need of a message in the Agent Client Protocol.
type acpMessage struct {
	ID     json.RawMessage
	Method string
	Params struct{ Prompt []struct{ Text string } }
}

// standInAgent is the program acp-agent. It runs the last text of each prompt as a shell script, whose output goes to
// the editor as it is. It reports each line that it gets in a notification, "_got".
func standInAgent() {
	const logins = `[{"id":"key","name":"Key","_meta":{"terminal-auth":{"command":"on-the-host"}}},` +
		`{"id":"on-the-host","name":"Log in","type":"terminal"}]`
	results := map[string]string{
		"initialize":     `{"protocolVersion":1,"authMethods":` + logins + `}`,
		"session/new":    `{"sessionId":"s"}`,
		"session/prompt": `{"stopReason":"end_turn"}`,
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var m acpMessage
		if err := json.Unmarshal(lines.Bytes(), &m); err != nil {
			log.Fatal(err)
		}
		fmt.Printf(`{"jsonrpc":"2.0","method":"_got","params":%s}`+"\n", lines.Bytes())
		if m.Method == "session/prompt" {
			script := exec.Command("sh", "-c", m.Params.Prompt[len(m.Params.Prompt)-1].Text)
			script.Stdout, script.Stderr = os.Stdout, os.Stderr
			_ = script.Run() // the turn ends all the same
		}
		if m.Method != "" && m.ID != nil {
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", m.ID, cmp.Or(results[m.Method], "{}"))
		}
	}
}

// standInEditor is the program acp-editor FILE PROGRAM ARG…. It starts an agent and a session, prints all that it is
// sent, allows what it is asked, and exits with the agent's status. Each line of FILE is one of these:
//
//	> LINE     send LINE as it is, and wait for an answer
//	$ SCRIPT   run SCRIPT, which must succeed
//	& PROMPT   send PROMPT, and go away when the agent sends "_busy"
//	! PROMPT   send PROMPT, and SIGTERM when the agent sends "_busy"
//	PROMPT     send PROMPT, and wait for the answer
func standInEditor() {
	actions, err := os.ReadFile(os.Args[1])
	agent := exec.Command(os.Args[2], os.Args[3:]...)
	agent.Stderr = os.Stderr
	input, _ := agent.StdinPipe()
	output, _ := agent.StdoutPipe()
	if err := cmp.Or(err, agent.Start()); err != nil {
		log.Fatal(err)
	}
	lines := bufio.NewScanner(output)
	exchange := func(line string) {
		fmt.Fprintln(input, line)
		for lines.Scan() {
			fmt.Println(lines.Text())
			var m acpMessage
			if err := json.Unmarshal(lines.Bytes(), &m); err != nil {
				log.Fatal(err)
			}
			switch m.Method {
			case "", "_busy":
				return
			case "session/request_permission":
				const allow = `{"outcome":{"outcome":"selected","optionId":"briefly"}}`
				fmt.Fprintf(input, `{"id":%s,"result":%s}`+"\n", m.ID, allow)
			}
		}
	}
	call := func(method, params string) {
		exchange(`{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":` + params + `}`)
	}
	dir, _ := os.Getwd()
	call("initialize", `{"protocolVersion":1,"clientCapabilities":{"fs":{"writeTextFile":true},"terminal":true}}`)
	call("session/new", fmt.Sprintf(`{"cwd":%q,"mcpServers":[]}`, dir))
	for action := range strings.SplitSeq(strings.TrimSpace(string(actions)), "\n") {
		kind, rest, _ := strings.Cut(action, " ")
		switch kind {
		case ">":
			exchange(rest)
		case "$":
			if said, err := exec.Command("sh", "-exc", rest).CombinedOutput(); err != nil {
				log.Fatalf("%v\n%s", err, said)
			}
		default:
			prompt, _ := json.Marshal(strings.TrimPrefix(strings.TrimPrefix(action, "& "), "! "))
			call("session/prompt", fmt.Sprintf(`{"sessionId":"s","prompt":[{"type":"text","text":%s}]}`, prompt))
		}
		if kind == "&" {
			output.Close()
		}
		if kind == "!" {
			_ = agent.Process.Signal(syscall.SIGTERM) // the status says whether it arrived
		}
	}
	input.Close()
	for lines.Scan() {
		fmt.Println(lines.Text())
	}
	_ = agent.Wait() // the status says it all
	os.Exit(agent.ProcessState.ExitCode())
}
