package acp

import (
	"time"

	"github.com/ws/ws/internal/base/text"
)

// mostHosts bounds the hosts that the user is being asked about or has declined, since the agent picks the names.
const mostHosts = 20

// grants says how long each answer allows a host for.
var grants = map[string]time.Duration{"briefly": 15 * time.Minute, "today": 8 * time.Hour}

// question is a request for the user's permission to reach a host.
type question struct{ host, session, toolCall string }

// askAboutHost asks the user whether the agent may reach a host that it has just been refused. It asks only during a
// turn: between turns the user is not looking, and the relay can't tell which session to ask in.
func (r *relay) askAboutHost(host, reason string) {
	turns := r.turns()
	if len(turns) == 0 {
		return
	}
	q := question{host, turns[0].session, newID()}
	m := message{ID: encode(newID()), Method: "session/request_permission"}
	r.mu.Lock()
	isDue := !r.hosts[host] && len(r.hosts) < mostHosts
	if isDue {
		r.hosts[host] = true
		r.questions[m.key()] = q
	}
	r.mu.Unlock()
	if !isDue {
		return
	}
	m.Params = encode(object{
		"sessionId": q.session,
		"toolCall": object{
			"toolCallId": q.toolCall,
			"title":      "ws: let the agent connect to " + host + "?",
			"kind":       "fetch",
			"content":    []object{toolText("It was refused: " + reason)},
		},
		"options": []object{
			{"optionId": "briefly", "kind": "allow_once", "name": "Allow for 15 minutes"},
			{"optionId": "today", "kind": "allow_always", "name": "Allow for 8 hours"},
			{"optionId": "no", "kind": "reject_once", "name": "Keep it blocked"},
		},
	})
	r.send(m)
}

// takeDecision carries out the editor's response to askAboutHost. It reports false for any other response.
func (r *relay) takeDecision(m message) bool {
	r.mu.Lock()
	q, isOurs := r.questions[m.key()]
	delete(r.questions, m.key())
	r.mu.Unlock()
	if !isOurs {
		return false
	}
	outcome := member[object](decode(m.Result), "outcome")
	isChosen := outcome["outcome"] == "selected"
	duration := grants[member[string](outcome, "optionId")]
	isGranted := isChosen && duration > 0
	if isGranted {
		if err := r.workspace.Approve(r.ctx, q.host, duration); err != nil {
			r.say(q.session, explain(err))
			isGranted = false
		}
	}
	status := "failed"
	r.mu.Lock()
	if isGranted {
		status = "completed"
		r.granted = append(r.granted, q.host)
	}
	if isGranted || !isChosen { // the next refusal is worth a new question
		delete(r.hosts, q.host)
	}
	r.mu.Unlock()
	r.update(q.session, object{"sessionUpdate": "tool_call_update", "toolCallId": q.toolCall, "status": status})
	return true
}

// takeGrants returns a sentence that tells the agent which hosts the user has allowed since the last call, or "".
func (r *relay) takeGrants() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	hosts := r.granted
	r.granted = nil
	if len(hosts) == 0 {
		return ""
	}
	return "The user has since allowed connections to " + text.Some(hosts, mostHosts) + "."
}
