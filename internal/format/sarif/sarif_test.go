package sarif

import (
	"fmt"
	"strings"
	"testing"
)

func TestEachWayOfSayingAResult(t *testing.T) {
	const tool = `"tool": {"driver": {"rules": [{"id": "D", "defaultConfiguration": {"level": "note"}}]},
		"extensions": [{"name": "pack", "rules": [{"id": "E", "defaultConfiguration": {"level": "error"}}]}]},
		"artifacts": [{"location": {"uri": "listed", "uriBaseId": "SUB"}}],
		"originalUriBaseIds": {"SUB": {"uri": "sub/", "uriBaseId": "TOP"}, "TOP": {"uri": "file:///top/"}}`
	for result, want := range map[string]string{
		`{}`:                   "[{ warning  []}]",
		`{"ruleIndex": 0}`:     "[{D note  []}]",
		`{"ruleId": "E"}`:      "[{E error  []}]",
		`{"ruleId": "E/part"}`: "[{E/part error  []}]",
		`{"ruleId": "E", "level": "note", "message": {"markdown": "a\n b"}}`: "[{E note a b []}]",
		`{"rule": {"index": 0, "toolComponent": {"index": 0}}}`:              "[{E error  []}]",
		`{"rule": {"index": 0, "toolComponent": {"name": "pack"}}}`:          "[{E error  []}]",
		`{"ruleIndex": 9, "suppressions": [{"status": "underReview"}]}`:      "[{ warning  []}]",
		`{"suppressions": [{"kind": "inSource"}]}`:                           "[]",
		`{"kind": "pass"}`: "[]",
		`{"locations": [{"physicalLocation": {"artifactLocation": {"index": 0}, "region": {"startLine": 2}}}]}`: "" +
			"[{ warning  [{/top/sub/listed 2 2}]}]",
	} {
		log, err := Read(fmt.Appendf(nil, `{"runs": [{%s, "results": [%s]}]}`, tool, result))
		if got := fmt.Sprint(log.Results); err != nil || got != want {
			t.Errorf("%s: got %s, %v", result, got, err)
		}
	}
}

func TestAnInvocationCanRaiseALevel(t *testing.T) {
	log, err := Read([]byte(`{"runs": [{"results": [{"ruleId": "R"}], "invocations": [{"ruleConfigurationOverrides":
		[{"descriptor": {"id": "R"}, "configuration": {"level": "error"}}]}]}]}`))
	if err != nil || log.Results[0].Level != "error" {
		t.Errorf("got %+v, %v", log, err)
	}
}

func TestAScanThatFailedIsAnError(t *testing.T) {
	const note = `[{"level": "error", "message": {"text": "no rules"}}]`
	for log, want := range map[string]string{
		`{"runs": null}`:                "no runs",
		`{"runs": [{"results": null}]}`: "did not start",
		`{"runs": [{"results": [], "invocations": [{"executionSuccessful": false}]}]}`:                   "failed",
		`{"runs": [{"results": [], "invocations": [{"toolExecutionNotifications": ` + note + `}]}]}`:     "no rules",
		`{"runs": [{"results": [], "invocations": [{"toolConfigurationNotifications": ` + note + `}]}]}`: "no rules",
	} {
		if _, err := Read([]byte(log)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", log, err)
		}
	}
}
