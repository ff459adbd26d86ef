package acp

import (
	"encoding/json"
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/ws/ws/internal/base/secrets"
)

// The protocol has five ways for an agent to reach the real machine through the editor, and this file closes each:
//
//   - The editor reads and writes files (fs/…).
//   - The editor runs commands (terminal/…).
//   - The editor hosts MCP servers (mcp/…), or tells the agent the addresses and credentials of the user's.
//   - The editor runs a command that the agent has named as a way to sign in.
//   - The editor sends each file that the user opens, for suggested edits (document/…, nes/…).

// serviceWords are the words that make a method one of the editor's services. With "proxy", a method wraps another.
var serviceWords = []string{"fs", "mcp", "proxy"}

// isService reports whether an editor might take a method for one of its services, however loosely it compares names.
func isService(method string) bool {
	isUnusual := func(r rune) bool { return r <= ' ' || r > '~' || r == '%' || r == '\\' }
	if strings.ContainsFunc(method, isUnusual) {
		return true
	}
	words := strings.FieldsFunc(strings.ToLower(method), func(r rune) bool { return !unicode.IsLetter(r) })
	joined := strings.Join(words, "")
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(serviceWords, word) }) ||
		strings.Contains(joined, "textfile") || strings.Contains(joined, "terminal")
}

// showsRealFiles reports whether a method carries the content of files that are open in the editor. The editor sends
// these methods unasked, even for a file that is hidden from the agent.
func showsRealFiles(method string) bool {
	return strings.HasPrefix(method, "document/") || strings.HasPrefix(method, "nes/")
}

// withholdServices changes the parameters of initialize, so that they offer none of the editor's services.
func withholdServices(params object) {
	offered := member[object](params, "clientCapabilities")
	if offered == nil {
		offered = object{}
	}
	offered["fs"] = object{"readTextFile": false, "writeTextFile": false}
	offered["terminal"] = false
	delete(offered, "nes")
	delete(member[object](offered, "auth"), "terminal")
	delete(member[object](offered, "_meta"), "terminal-auth")
	params["clientCapabilities"] = offered
	if version, _ := member[json.Number](params, "protocolVersion").Int64(); version > 1 {
		params["protocolVersion"] = 1 // in version 2, the answer to a prompt no longer ends the turn
	}
}

// checkGreeting checks the agent's answer to initialize, and removes its offer to suggest edits.
func checkGreeting(result any) error {
	// This also refuses an answer that is an array. Some editors would read its items as fields by position, and
	// withholdLogins, which goes by names, would miss a login command there.
	if version := member[json.Number](result, "protocolVersion"); version != "1" {
		return errors.New("the agent does not speak version 1 of the protocol")
	}
	delete(member[object](result, "agentCapabilities"), "nes")
	return nil
}

// withholdLogins removes, at any depth of the agent's response, the ways to sign in for which the editor would run a
// program. Each remaining way keeps only its ID, name and description.
func withholdLogins(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			withholdLogins(item)
		}
	case object:
		for name, item := range value {
			if strings.EqualFold(strings.Map(onlyLetters, name), "authMethods") {
				value[name] = plainLogins(item)
			} else {
				withholdLogins(item)
			}
		}
	}
}

func onlyLetters(r rune) rune {
	if unicode.IsLetter(r) {
		return r
	}
	return -1
}

func plainLogins(list any) []object {
	kept := []object{}
	for _, login := range member[[]any](list) {
		if kind := member[string](login, "type"); kind != "" && kind != "agent" {
			continue
		}
		plain := object{}
		for _, name := range []string{"id", "name", "description"} {
			plain[name] = member[string](login, name)
		}
		kept = append(kept, plain)
	}
	return kept
}

// whyWithheld says why the agent may not have an MCP server that the editor passes for a session, or returns "" if it
// may. A server that passes is started or reached by the agent itself, and so from inside the sandbox.
func whyWithheld(server any) string {
	kind := member[string](server, "type")
	description := string(encode(server))
	address, err := url.Parse(member[string](server, "url"))
	switch {
	case !slices.Contains([]string{"", "stdio", "http", "sse"}, kind):
		return "it runs in the editor"
	case err != nil || isLocal(address.Hostname()):
		return "it runs on this machine, outside the sandbox"
	case hasItems(server, "env") || hasItems(server, "headers"):
		return "its variables or headers may hold a credential"
	case address.User != nil || address.RawQuery != "" || secrets.Mask(description) != description:
		return "its address or arguments may hold a credential"
	}
	return ""
}

func hasItems(server any, name string) bool {
	return len(member[[]any](server, name)) > 0 || len(member[object](server, name)) > 0
}

func isLocal(host string) bool {
	address, _ := netip.ParseAddr(host) // a host name gives the zero address, which passes neither test
	return address.IsLoopback() || address.IsUnspecified() || strings.HasSuffix("."+strings.ToLower(host), ".localhost")
}
