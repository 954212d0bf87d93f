//! The kernel structure members that the programs read.
//!
//! rustc emits no CO-RE relocations, so the agent looks each one up in the running kernel's BTF and hands the
//! offsets over as read-only data, which the verifier treats as constants.

/// Where to find a member, and the size that the programs read it with.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// The name of the `struct`.
    pub structure: &'static str,
    /// From there, as in C. An index is a number or the name of an enumerator.
    pub path: &'static str,
    /// In bytes; 0 where only the address matters.
    pub size: usize,
    /// Some kernels lack it: those built without IPv6, MPTCP, the accounting of I/O or the `pids` controller, with
    /// Unix sockets as a module, or for the other architecture. Its offset is then 0.
    pub optional: bool,
}

macro_rules! fields {
    (@optional) => { false };
    (@optional optional) => { true };
    ($($name:ident = $structure:literal $path:literal $size:literal $($optional:ident)?,)*) => {
        /// Indexes [`MEMBERS`] and the table of offsets.
        #[derive(Clone, Copy, Debug)]
        pub enum Field {
            $(#[doc = concat!("`", $structure, ".", $path, "`")] $name,)*
        }

        /// Every [`Field`], in order.
        pub const MEMBERS: &[Member] = &[
            $(Member { structure: $structure, path: $path, size: $size, optional: fields!(@optional $($optional)?) },)*
        ];
    };
}

fields! {
    PeerV4 = "sock_common" "skc_daddr" 4,
    LocalV4 = "sock_common" "skc_rcv_saddr" 4,
    PeerV6 = "sock_common" "skc_v6_daddr" 16 optional,
    LocalV6 = "sock_common" "skc_v6_rcv_saddr" 16 optional,
    PeerPort = "sock_common" "skc_dport" 2,
    BoundPort = "sock_common" "skc_num" 2,
    Family = "sock_common" "skc_family" 2,
    State = "sock_common" "skc_state" 1,
    Net = "sock_common" "skc_net" 8,
    Flags = "sock_common" "skc_flags" 8,
    Type = "sock" "sk_type" 2,
    Protocol = "sock" "sk_protocol" 2,
    Error = "sock" "sk_err" 4,
    Shutdown = "sock" "sk_shutdown" 1,
    LingerTime = "sock" "sk_lingertime" 8,
    AcceptQueue = "sock" "sk_ack_backlog" 4,
    Backlog = "sock" "sk_max_ack_backlog" 4,
    SocketCgroup = "sock" "sk_cgrp_data.cgroup" 8,
    LocalPort = "inet_sock" "inet_sport" 2,
    LastReceived = "inet_connection_sock" "icsk_ack.lrcvtime" 4,
    Retransmits = "inet_connection_sock" "icsk_retransmits" 1,
    ProbesOut = "inet_connection_sock" "icsk_probes_out" 1,
    ProbingSince = "inet_connection_sock" "icsk_probes_tstamp" 4,
    UpperLayer = "inet_connection_sock" "icsk_ulp_ops" 8,
    AcceptHead = "inet_connection_sock" "icsk_accept_queue.rskq_accept_head" 8,
    RequestSock = "request_sock" "sk" 8,
    LastSent = "tcp_sock" "lsndtime" 4,
    LastAck = "tcp_sock" "rcv_tstamp" 4,
    RetransmittingSince = "tcp_sock" "retrans_stamp" 4,
    LastPacket = "tcp_sock" "tcp_mstamp" 8,
    WriteSeq = "tcp_sock" "write_seq" 4,
    SndUna = "tcp_sock" "snd_una" 4,
    LatestSegment = "tcp_sock" "snd_wl1" 4,
    RcvNxt = "tcp_sock" "rcv_nxt" 4,
    CopiedSeq = "tcp_sock" "copied_seq" 4,
    BytesSent = "tcp_sock" "bytes_sent" 8,
    BytesReceived = "tcp_sock" "bytes_received" 8,
    SegmentsSent = "tcp_sock" "data_segs_out" 4,
    SegmentsReceived = "tcp_sock" "data_segs_in" 4,
    NetInode = "net" "ns.inum" 4,
    PacketId = "inet_sock" "inet_id" 0,
    PortRange = "net" "ipv4.ip_local_ports.range" 0,
    PortRangeLock = "net" "ipv4.ip_local_ports.lock" 0 optional,
    UnixPeer = "unix_sock" "peer" 8 optional,
    UnixAddress = "unix_sock" "addr" 8 optional,
    AddressUsers = "unix_address" "refcnt" 4 optional,
    AddressLength = "unix_address" "len" 4 optional,
    AddressName = "unix_address" "name" 0 optional,
    FirstSubflow = "mptcp_sock" "first" 8 optional,
    MptcpReceived = "mptcp_sock" "bytes_received" 8 optional,
    MptcpConsumed = "mptcp_sock" "bytes_consumed" 8 optional,
    Sock = "socket" "sk" 8,
    Inode = "file" "f_inode" 8,
    InodeNumber = "inode" "i_ino" 8,
    Path = "file" "f_path" 0,
    Access = "file" "f_mode" 4,
    Position = "file" "f_pos" 8,
    PrivateData = "file" "private_data" 8,
    Mount = "path" "mnt" 8,
    Dentry = "path" "dentry" 8,
    Parent = "dentry" "d_parent" 8,
    Hashed = "dentry" "d_hash.pprev" 8,
    DentryName = "dentry" "d_name" 0,
    NameText = "qstr" "name" 8,
    Mode = "inode" "i_mode" 2,
    Links = "inode" "__i_nlink" 4,
    PipeHead = "pipe_inode_info" "head" 0,
    Readers = "pipe_inode_info" "readers" 4,
    Writers = "pipe_inode_info" "writers" 4,
    TaskFlags = "task_struct" "flags" 4,
    Tid = "task_struct" "pid" 4,
    Tgid = "task_struct" "tgid" 4,
    Leader = "task_struct" "group_leader" 8,
    Comm = "task_struct" "comm" 16,
    Execs = "task_struct" "self_exec_id" 8,
    RealParent = "task_struct" "real_parent" 8,
    ParentExecs = "task_struct" "parent_exec_id" 8,
    StartTime = "task_struct" "start_boottime" 8,
    CpuTime = "task_struct" "se.sum_exec_runtime" 8,
    Sleeps = "task_struct" "nvcsw" 8,
    BytesRead = "task_struct" "ioac.rchar" 8 optional,
    BytesWritten = "task_struct" "ioac.wchar" 8 optional,
    ThreadPid = "task_struct" "thread_pid" 8,
    Files = "task_struct" "files" 8,
    FileTable = "files_struct" "fdt" 8,
    FileSlots = "fdtable" "fd" 8,
    SlotCount = "fdtable" "max_fds" 4,
    Cgroups = "task_struct" "cgroups" 8,
    Signal = "task_struct" "signal" 8,
    DescriptorLimit = "signal_struct" "rlim[7].rlim_cur" 8,
    Threads = "signal_struct" "nr_threads" 4,
    Handlers = "task_struct" "sighand" 8,
    InterruptHandler = "sighand_struct" "action[1].sa.sa_handler" 8,
    Namespaces = "task_struct" "nsproxy" 8,
    NetNamespace = "nsproxy" "net_ns" 8,
    Memory = "task_struct" "mm" 8,
    StackStart = "mm_struct" "start_stack" 8,
    X86ThreadPointer = "task_struct" "thread.fsbase" 8 optional,
    X86Pc = "pt_regs" "ip" 8 optional,
    X86Frame = "pt_regs" "bp" 8 optional,
    X86Goroutine = "pt_regs" "r14" 8 optional,
    X86Call = "pt_regs" "orig_ax" 8 optional,
    X86FirstArgument = "pt_regs" "di" 8 optional,
    X86SecondArgument = "pt_regs" "si" 8 optional,
    X86FourthArgument = "pt_regs" "r10" 8 optional,
    X86Result = "pt_regs" "ax" 8 optional,
    ArmThreadPointer = "task_struct" "thread.uw.tp_value" 8 optional,
    ArmPc = "pt_regs" "pc" 8 optional,
    ArmFrame = "pt_regs" "regs[29]" 8 optional,
    ArmGoroutine = "pt_regs" "regs[28]" 8 optional,
    ArmCall = "pt_regs" "regs[8]" 8 optional,
    ArmFirstArgument = "pt_regs" "orig_x0" 8 optional,
    ArmSecondArgument = "pt_regs" "regs[1]" 8 optional,
    ArmFourthArgument = "pt_regs" "regs[3]" 8 optional,
    ArmResult = "pt_regs" "regs[0]" 8 optional,
    StackPointer = "pt_regs" "sp" 8,
    PidLevel = "pid" "level" 4,
    PidNumbers = "pid" "numbers" 0,
    PidNumber = "upid" "nr" 4,
    PidNamespace = "upid" "ns" 8,
    NamespaceInode = "pid_namespace" "ns.inum" 4,
    UnifiedCgroup = "css_set" "dfl_cgrp" 8,
    ConnectHooks4 = "cgroup" "bpf.effective[CGROUP_INET4_CONNECT]" 8,
    ConnectHooks6 = "cgroup" "bpf.effective[CGROUP_INET6_CONNECT]" 8,
    FirstHook = "bpf_prog_array" "items" 0,
    CgroupNode = "cgroup" "kn" 8,
    CgroupParent = "cgroup" "self.parent" 8,
    StateCgroup = "cgroup_subsys_state" "cgroup" 8,
    StateParent = "cgroup_subsys_state" "parent" 8,
    PidsState = "css_set" "subsys[pids_cgrp_id]" 8 optional,
    PidsCurrent = "pids_cgroup" "counter" 8 optional,
    PidsMax = "pids_cgroup" "limit" 8 optional,
    NodeId = "kernfs_node" "id" 8,
    NodeName = "kernfs_node" "name" 8,
}
