package main

import (
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// echoServer is a program for tasks: echo-server ADDRESS. It prints a line once it listens.
// It answers only when a client has finished sending, so it needs half-close to work.
func echoServer() {
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening")
	for {
		conn, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		said, _ := io.ReadAll(conn)
		_, _ = conn.Write(said)
		conn.Close()
	}
}

// freePort keeps below the ports that the kernel hands out, so that no other test is given one before it is used.
func freePort(ts *testscript.TestScript, _ bool, names []string) {
	for range 1000 {
		port := strconv.Itoa(20_000 + rand.IntN(12_000))
		listener, err := net.Listen("tcp", "127.0.0.1:"+port)
		if err != nil {
			continue
		}
		defer listener.Close() // held until then, so that they all differ
		ts.Setenv(names[0], port)
		names = names[1:]
		if len(names) == 0 {
			return
		}
	}
	ts.Fatalf("no port is free")
}

func echoes(ts *testscript.TestScript, negated bool, args []string) {
	conn, err := net.DialTimeout("tcp", args[0], time.Minute)
	if negated {
		if err == nil {
			conn.Close()
			ts.Fatalf("%s is open", args[0])
		}
		return
	}
	ts.Check(err)
	defer conn.Close()
	ts.Check(conn.SetDeadline(time.Now().Add(time.Minute)))
	message := strings.Repeat("more than a socket's buffer\n", 300_000)
	_, err = io.WriteString(conn, message)
	ts.Check(err)
	ts.Check(conn.(*net.TCPConn).CloseWrite())
	answer, err := io.ReadAll(conn)
	if err != nil || string(answer) != message {
		ts.Fatalf("%d bytes of %d came back: %v", len(answer), len(message), err)
	}
}

func hasIPv6() bool {
	listener, err := net.Listen("tcp", "[::1]:0")
	if err == nil {
		listener.Close()
	}
	return err == nil
}
