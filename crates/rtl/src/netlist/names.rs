//! Identifiers. Whatever the user's names hold, only letters, digits and underscores reach the text.

use alluvion_ir::statics::Lazy;
use rustc_hash::{FxHashMap, FxHashSet};

/// The keywords of IEEE 1800-2017, and the names that Verilator keeps for itself.
const KEYWORDS: &str = "accept_on alias always always_comb always_ff always_latch and assert assign assume \
automatic before begin bind bins binsof bit break buf bufif0 bufif1 byte case casex casez cell chandle checker \
class clocking cmos config const constraint context continue cover covergroup coverpoint cross deassign default \
defparam design disable dist do edge else end endcase endchecker endclass endclocking endconfig endfunction \
endgenerate endgroup endinterface endmodule endpackage endprimitive endprogram endproperty endsequence \
endspecify endtable endtask enum event eventually expect export extends extern final first_match for force \
foreach forever fork forkjoin function generate genvar global highz0 highz1 if iff ifnone ignore_bins \
illegal_bins implements implies import incdir include initial inout input inside instance int integer \
interconnect interface intersect join join_any join_none large let liblist library local localparam logic \
longint macromodule matches medium modport module nand negedge nettype new nexttime nmos nor noshowcancelled not \
notif0 notif1 null or output package packed parameter pmos posedge primitive priority program property protected \
pull0 pull1 pulldown pullup pulsestyle_ondetect pulsestyle_onevent pure rand randc randcase randsequence rcmos \
real realtime ref reg reject_on release repeat restrict return rnmos rpmos rtran rtranif0 rtranif1 s_always \
s_eventually s_nexttime s_until s_until_with scalared sequence shortint shortreal showcancelled signed small soft \
solve specify specparam static string strong strong0 strong1 struct super supply0 supply1 sync_accept_on \
sync_reject_on table tagged task this throughout time timeprecision timeunit tran tranif0 tranif1 tri tri0 tri1 \
triand trior trireg type typedef union unique unique0 unsigned until until_with untyped use uwire var vectored \
virtual void wait wait_order wand weak weak0 weak1 while wildcard wire with within wor xnor xor \
bool wone wreal mailbox process semaphore std randomize TOP";

/// The signals that every module has.
const COMMON: [&str; 8] = ["clock", "reset", "start", "done", "stall", "unused", "advance", "result"];
const MAX_LENGTH: usize = 100;

static RESERVED: Lazy<FxHashSet<&str>> = Lazy::new(|| KEYWORDS.split(' ').chain(COMMON).collect());

#[derive(Clone, Default)]
pub struct Names {
    taken: FxHashSet<String>,
    counts: FxHashMap<String, usize>,
}

impl Names {
    /// A new identifier that is as near to `wanted` as can be.
    pub fn fresh(&mut self, wanted: &str) -> String {
        self.fresh_stem(wanted, &[""])
    }

    /// The same, for a stem that takes each of some endings.
    pub fn fresh_stem(&mut self, wanted: &str, endings: &[&str]) -> String {
        let mut spelt = String::new();
        for letter in wanted.chars() {
            if !letter.is_ascii() {
                spelt += &format!("u{:x}", u32::from(letter));
            } else {
                spelt.push(if letter.is_ascii_alphanumeric() { letter } else { '_' });
            }
        }
        // Verilator gives doubled underscores a meaning.
        let mut plain = spelt.split('_').filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
        plain.drain(..plain.len().saturating_sub(MAX_LENGTH));
        if !plain.starts_with(|first: char| first.is_ascii_alphabetic()) {
            plain.insert(0, 'v');
        }
        let count = self.counts.entry(format!("{plain}{}", endings[0])).or_default();
        loop {
            let stem = if *count == 0 { plain.clone() } else { format!("{plain}_{count}") };
            *count += 1;
            let names: Vec<_> = endings.iter().map(|ending| format!("{stem}{ending}")).collect();
            if names.iter().all(|name| !self.taken.contains(name) && !RESERVED.contains(name.as_str())) {
                self.taken.extend(names);
                return stem;
            }
        }
    }
}
