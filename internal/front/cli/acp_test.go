package cli

import (
	"strings"
	"testing"

	"github.com/ws/ws/workspace"
)

func TestNamesACP(t *testing.T) {
	for line, want := range map[string]bool{
		"agent --acp": true, "agent -m x --experimental-acp=true": true, "agent --experimentalAcp": true,
		"agent acp": true, "agent serve --editor": true, "/opt/bin/other-acp": true,
		"agent": false, "agent -p acp": false, "agent --model=acp": false, "agent serve": false, "macpaint": false,
	} {
		agent := workspace.Agent{Argv: []string{"agent"}, ACP: []string{"agent", "serve", "--editor"}}
		if namesACP(agent, strings.Fields(line)) != want {
			t.Errorf("%s: namesACP is %v", line, !want)
		}
	}
}
