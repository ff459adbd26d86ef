package acp

import (
	"bufio"
	"io"
	"strings"
	"testing"
)

func TestIsService(t *testing.T) {
	for method, want := range map[string]bool{
		"fs/write_text_file": true, "FS/Anything": true, "_fs.read": true, "writeTextFile": true,
		"terminal/create": true, "_zed/createTerminal": true, "mcp/connect": true, "_proxy/successor": true,
		"f\u017f/remove": true, "session/update\x00": true, " session/update": true, "%66s/remove": true,
		"session/update": false, "session/request_permission": false, "$/cancel_request": false,
		"elicitation/create": false, "_vendor/diffs": false,
	} {
		if isService(method) != want {
			t.Errorf("isService(%q) is %v", method, !want)
		}
	}
}

func TestMessagesAreWrittenAnew(t *testing.T) {
	for given, want := range map[string]string{
		`{"method":"a","method":"b","METHOD":"c"}`:       `"method":"b"`,
		`{"method":"a","__proto__":{"method":"b"}}`:      `"method":"a"`,
		"{\"method\":\"a\",\"params\":[\r{\"id\":1}\r]}": `"method":"a","params":[{"id":1}]`,
		"{\"method\":\"a\",\"params\":\"\u0085\"}":       `"method":"a","params":"\u0085"`,
		`{"id":1,"Method":"a","result":null}`:            `"id":1,"result":null`,
		`{"id":9007199254740993,"method":"a","error":1}`: `"id":9007199254740993,"method":"a"`,
		"{\"method\":\"a\",\"params\":\"\u2028\u2029\"}": `"method":"a","params":"\u2028\u2029"`,
		`[]`:                                "",
		`{"id":1,"Method":"a"}`:             "",
		`{"id":1,"method":["a"]}`:           "",
		`{"id":1,"method":null,"result":1}`: "",
		`{"id":{},"method":"a"}`:            "",
		`["2.0",1,"a"]`:                     "",
	} {
		batch, err := split([]byte(given))
		if err != nil {
			t.Fatal(given, err)
		}
		m, err := parse(batch[0])
		if (err != nil) != (want == "") || err == nil && string(m.line()) != `{"jsonrpc":"2.0",`+want+"}\n" {
			t.Errorf("%q became %q, %v", given, m.line(), err)
		}
	}
}

func TestWhyWithheld(t *testing.T) {
	for server, isWithheld := range map[string]bool{
		`{"command":"tool","args":["--stdio"],"env":[]}`:               false,
		`{"type":"http","url":"https://example.com/mcp","headers":[]}`: false,
		`{"type":"acp"}`: true,
		`{"type":"sse","url":"http://localhost:1/sse"}`:                    true,
		`{"type":"http","url":"http://[::1]:1"}`:                           true,
		`{"type":"http","url":"https://example.com/?key=1"}`:               true,
		`{"type":"http","url":"https://example.com","headers":[{"a":""}]}`: true,
		`{"command":"tool","env":{"KEY":"1"}}`:                             true,
	} {
		if why := whyWithheld(decode([]byte(server))); (why != "") != isWithheld {
			t.Errorf("%s: %q", server, why)
		}
	}
}

func TestGreetingMustBeAnObjectOfVersion1(t *testing.T) {
	for _, result := range []string{`[1,{},[["terminal","a","b"]]]`, `{"protocolVersion":2}`, `null`} {
		if checkGreeting(decode([]byte(result))) == nil {
			t.Errorf("%s was accepted", result)
		}
	}
}

func TestLongLineCostsOnlyItself(t *testing.T) {
	start := `{"id":5,"params":"`
	lines := bufio.NewReaderSize(strings.NewReader(start+strings.Repeat("x", longestLine)+"\"}\n\r\nnext"), 64<<10)
	line, err := readLine(lines)
	if err != errTooLong || string(idOf(line[:100])) != "5" {
		t.Fatalf("the long line gave %.30q, %v", line, err)
	}
	skipLine(lines)
	if line, err := readLine(lines); string(line) != "next" {
		t.Errorf("the next line is %.30q, %v", line, err)
	}
	if _, err := readLine(lines); err != io.EOF {
		t.Errorf("the end gave %v", err)
	}
}
