package main

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// relayToEditor times messages through ws acp. The agent is cat, so each message crosses the relay twice.
func relayToEditor(w *fixture) {
	w.sh("git init -q")
	for _, size := range []int{100, 10_000} {
		ours := w.roundTrip(size, w.bin+"/ws", "acp", "-q", "--", "cat")
		theirs := w.roundTrip(size, "cat")
		if w.err == nil {
			fmt.Printf("| `acp`, %d bytes there and back | %.3f ms | | a pipe to `cat` | %.3f ms | %.1f |\n",
				size, ours, theirs, ours/theirs)
		}
	}
}

// roundTrip returns the median time, in milliseconds, until a program has sent back a streamed piece of text.
func (w *fixture) roundTrip(size int, argv ...string) float64 {
	piece := strings.Repeat("x", size)
	message := `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{` +
		`"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"` + piece + "\"}}}}\n"
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = w.home + "/project"
	cmd.Env = []string{"HOME=" + w.home, "PATH=" + os.Getenv("PATH")}
	cmd.Stderr = os.Stderr
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if w.err = cmp.Or(w.err, inputErr, outputErr); w.err != nil {
		return 0
	}
	if w.err = cmd.Start(); w.err != nil {
		return 0
	}
	replies := bufio.NewReader(output)
	times := make([]time.Duration, 1000)
	for i := 0; i < len(times) && w.err == nil; i++ {
		began := time.Now()
		fmt.Fprint(input, message)
		_, w.err = replies.ReadString('\n')
		times[i] = time.Since(began)
	}
	input.Close()
	w.err = cmp.Or(w.err, cmd.Wait())
	return medianMilliseconds(times)
}
