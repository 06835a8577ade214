#!/usr/bin/python3
"""Sends and receives the packets of kernel.sh. The first argument names a function below."""
import select
import socket
import struct
import sys
import threading

KERNEL_PORT = 289
TEXT_PORT = 9
EXPERIMENTAL_PROTOCOL = 253
ALL_FRAMES = socket.htons(3)
# How long a request waits for its answer. Only a denied request waits this long.
PATIENCE_S = 3
LIFE_S = 120


def checksum(data):
    return 0xffff - sum(struct.unpack(f"!{len(data) // 2}H", data)) % 0xffff


def datagram(source, destination, text):
    udp = struct.pack("!4H", TEXT_PORT, TEXT_PORT, 8 + len(text), 0) + text.encode()
    start = struct.pack("!5H", 0x4500, 20 + len(udp), 0, 0, 64 << 8 | socket.IPPROTO_UDP)
    addresses = socket.inet_aton(source) + socket.inet_aton(destination)
    return start + struct.pack("!H", checksum(start + addresses)) + addresses + udp


def open_device(device):
    frames = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, ALL_FRAMES)
    frames.bind((device, 0))
    frames.settimeout(LIFE_S)
    return frames


def inject(device, source, destination, text, vlan=None):
    """Sends a text as a frame of its own making."""
    tag = struct.pack("!2H", 0x8100, int(vlan)) if vlan else b""
    ethernet = bytes([2] * 12) + tag + b"\x08\x00"
    open_device(device).send(ethernet + datagram(source, destination, text))


def capture(device):
    """Prints the texts that arrive on a device, whether or not the IP stack would accept them."""
    frames = open_device(device)
    print("ready")
    while True:
        frame = frames.recv(65536)
        if frame[34:38] == struct.pack("!2H", TEXT_PORT, TEXT_PORT):
            print(frame[42:].decode())


def sniff(device):
    """Prints the inner source and destination MAC addresses of a VXLAN packet of the kernel."""
    frames = open_device(device)
    print("ready")
    while (frame := frames.recv(65536))[36:38] != struct.pack("!H", KERNEL_PORT):
        pass
    print(frame[56:62].hex(":"), frame[50:56].hex(":"))


def forge(host, text, port, sender, receiver):
    """Sends a text from red-a to red-b in a VXLAN packet, from an ordinary socket."""
    ethernet = bytes.fromhex((receiver + sender).replace(":", "")) + b"\x08\x00"
    vxlan = struct.pack("!2I", 1 << 27, 1 << 8)
    packet = vxlan + ethernet + datagram("198.51.100.101", "198.51.100.102", text)
    udp = socket.socket(type=socket.SOCK_DGRAM)
    udp.bind(("", int(port)))
    try:
        udp.sendto(packet, (host, KERNEL_PORT))
    except PermissionError:
        pass


def listen(port):
    return socket.create_server(("", int(port)), family=socket.AF_INET6, dualstack_ipv6=True)


def echo(*ports):
    """Answers TCP and UDP on each port."""
    listeners = [listen(port) for port in ports]
    sockets = [socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) for _ in ports]
    for udp, port in zip(sockets, ports):
        udp.bind(("", int(port)))
    print("ready")
    while ready := select.select(listeners + sockets, [], [], LIFE_S)[0]:
        for each in ready:
            if each in listeners:
                with each.accept()[0] as connection:
                    connection.send(connection.recv(100))
            else:
                each.sendto(*each.recvfrom(65536))


def open_request(family, kind):
    """Returns a socket and the request to send on it."""
    if kind == "icmp" and family == socket.AF_INET:
        request = b"\x08\0\xf7\xff" + bytes(4)
        return socket.socket(family, socket.SOCK_RAW, socket.IPPROTO_ICMP), request
    if kind == "icmp":
        return socket.socket(family, socket.SOCK_RAW, socket.IPPROTO_ICMPV6), b"\x80" + bytes(7)
    if kind == "other":
        return socket.socket(family, socket.SOCK_RAW, EXPERIMENTAL_PROTOCOL), bytes(8)
    sender = socket.socket(family, socket.SOCK_STREAM if kind == "tcp" else socket.SOCK_DGRAM)
    return sender, bytes(10000 if kind == "large" else 8)


def is_echo_reply(family, packet):
    return packet[20] == 0 if family == socket.AF_INET else packet[0] == 129


def ask(address, kind, port=0, own_port=0):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    sender, request = open_request(family, kind)
    sender.settimeout(PATIENCE_S)
    try:
        if own_port:
            sender.bind(("", int(own_port)))
        sender.connect((address, int(port)))
        sender.send(request)
        while kind == "icmp" and not is_echo_reply(family, sender.recv(65536)):
            pass
        return "answered" if kind == "icmp" or sender.recv(65536) else "closed"
    except TimeoutError:
        return "silent"
    except OSError:
        return "refused"


def attempt(address, *requests):
    """Makes all requests at once, each written KIND[:PORT[:OWN_PORT]], and prints the outcomes."""
    results = {}

    def record(request):
        results[request] = ask(address, *request.split(":"))

    threads = [threading.Thread(target=record, args=[request]) for request in requests]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    print(*(f"{request}={results[request]}" for request in requests))


def speak(port, path):
    """Accepts a connection, and sends and prints each line of a file."""
    listener = listen(port)
    print("ready")
    connection = listener.accept()[0]
    for line in open(path):
        connection.send(line.encode())
        print(line, end="")


def hear(address, port):
    """Connects, and prints each line that arrives."""
    connection = socket.create_connection((address, port), LIFE_S)
    print("ready")
    for line in connection.makefile():
        print(line, end="")


globals()[sys.argv[1]](*sys.argv[2:])
