// Package pasta gives a sandbox's own network a way out to the host's, for --net private. It runs the program pasta,
// from the passt project, which puts an interface in the sandbox and carries its TCP, UDP and pings over ordinary
// sockets of the host's.
//
// pasta is told to forward no port in either direction, so the sandbox's loopback stays its own. ws itself relays to
// the servers on the host's loopback, as it does when there is no pasta.
package pasta

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/text"
)

// Find returns the path of pasta in the directories of searched, or says why this user can't use it.
func Find(searched string) (string, error) {
	for _, dir := range filepath.SplitList(searched) {
		program, err := exec.LookPath(dir + "/pasta")
		if err != nil || !filepath.IsAbs(dir) { // a relative directory may be the project's
			continue
		}
		if err := unix.Access("/dev/net/tun", unix.R_OK|unix.W_OK); err != nil {
			return "", fmt.Errorf("pasta can't open /dev/net/tun: %w", err)
		}
		return program, nil
	}
	return "", errors.New("pasta (the package passt) is not installed")
}

// Link is a running pasta.
type Link struct {
	// Lifeline holds the two ends of a pipe. The kernel kills pasta as soon as no process has them open, so whoever is
	// given copies keeps pasta alive, and can't leave it behind.
	Lifeline []*os.File
	// Resolver is what the sandbox needs in place of ResolverPath. It is "" if the host's file will do.
	Resolver string
}

// Close closes this process's copies of the Lifeline.
func (l *Link) Close() {
	for _, end := range l.Lifeline {
		end.Close()
	}
}

// patience is how long pasta has to set the network up.
const patience = 10 * time.Second

// Start connects the network of the process pid, and returns when that network can be used.
func Start(program string, pid int) (*Link, error) {
	hosts, _ := os.ReadFile(ResolverPath) // without the file, the host resolves no names either
	resolver, err := resolverFor(string(hosts))
	if err != nil {
		return nil, err
	}
	var complaints bytes.Buffer
	cmd := exec.Command(program, arguments(pid, resolver != "")...)
	cmd.Dir = "/"
	cmd.Env = []string{}
	cmd.Stderr = &complaints
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Ctrl-C and Ctrl-Z are for the task
	ready, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	link := &Link{Resolver: resolver}
	link.Lifeline, err = lifeline(cmd.Process.Pid)
	if err == nil {
		err = awaitLine(ready.(*os.File))
	}
	if err != nil {
		_ = cmd.Process.Kill() // usually it has ended already
		ended := cmd.Wait()
		link.Close()
		return nil, fmt.Errorf("pasta failed: %s", cmp.Or(lastLine(complaints.String()), fmt.Sprint(ended)))
	}
	go func() { _ = cmd.Wait() }() // it ends by being killed
	return link, nil
}

func arguments(pid int, forwardsDNS bool) []string {
	args := []string{
		"--foreground", "--quiet", "--config-net",
		"--no-map-gw", // the gateway's address would otherwise lead to the host's loopback
		"-t", "none", "-u", "none", "-T", "none", "-U", "none",
		"--pid", "/proc/self/fd/1", // pasta writes this when it is ready
	}
	if os.Geteuid() == 0 {
		// Root's pasta would become nobody, who can't enter the sandbox.
		args = append(args, "--runas", fmt.Sprint("0:", os.Getegid()))
	}
	if forwardsDNS {
		args = append(args, "--dns-forward", forwarder)
	}
	return append(args, strconv.Itoa(pid))
}

func awaitLine(pipe *os.File) error {
	if err := pipe.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := bufio.NewReader(pipe).ReadString('\n')
	return err
}

func lastLine(output string) string {
	output = strings.TrimSpace(output)
	return text.Line(output[strings.LastIndexByte(output, '\n')+1:])
}

// lifeline makes a pipe whose ends send SIGKILL to a process in place of SIGIO. Nothing is ever written to the pipe, so
// the only event is that one end is closed for good, which the other end reports.
func lifeline(pid int) (ends []*os.File, err error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	for _, fd := range fds {
		_, ownerErr := unix.FcntlInt(uintptr(fd), unix.F_SETOWN, pid)
		_, signalErr := unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(unix.SIGKILL))
		_, flagsErr := unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_ASYNC)
		err = cmp.Or(err, ownerErr, signalErr, flagsErr)
		ends = append(ends, os.NewFile(uintptr(fd), "lifeline"))
	}
	return ends, err
}
