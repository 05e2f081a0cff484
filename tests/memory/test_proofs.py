"""SymbiYosys proves by induction that the hand-written modules keep AXI's handshake rules, whatever
their other inputs do. The properties are put inside each module, so that they see its registers."""

import subprocess

import pytest

import alluvion as allo
from alluvion.ir.types import int32

COMMON = """
  logic has_past = 1'b0;
  always_ff @(posedge clock) has_past <= 1'b1;
  always_comb if (!has_past) assume (reset);
`define HOLDS(valid, ready, payload) \\
  always_ff @(posedge clock) if (has_past) begin \\
    if ($past(reset)) assert (!valid); \\
    else if ($past(valid && !ready)) assert (valid && payload == $past(payload)); \\
  end
"""
REQUESTS = """
  wire [71:0] payload = {addr, len};
  `HOLDS(valid, ready, payload)
  localparam int PAGE = 1 << PAGE_BITS;
  localparam int LENGTH = WORD_BITS + ARRAY_BITS;
  always_comb begin
    // A client asks for at most a page.
    assume (requests[LENGTH+:7] < PAGE && requests[REQUEST_BITS+LENGTH+:7] < PAGE);
    if (has_past) begin
      if (valid) assert (addr[11:LANE_BITS] + 32'(len) < PAGE);
      assert (grants != 2'b11 && (grants & ~asks) == 0);
      if (halts) assert (!begins);
      // What makes the induction close.
      if (is_picked) assert (picked[LENGTH+:7] < PAGE);
      if (is_sized) assert (sized_length < PAGE);
      if (is_placed) assert (length < PAGE && last_in_page == beat[PAGE_BITS-1:0] + 32'(length));
      if (has_rest) assert (valid && rest_length < PAGE);
    end
  end
  // Neither of two clients is served twice in a run while the other asks.
  logic [1:0] last_grants;
  always_ff @(posedge clock)
    if (reset | restarts) last_grants <= 0;
    else if (|grants) last_grants <= grants;
  always_comb if (has_past) begin
    assert (last_grants != 2'b11);
    assert (last_grants == 2'b01 ? later == 2'b10 : later == 2'b00);
    if (asks == 2'b11) assert ((grants & last_grants) == 0);
  end
"""
ALIGNER = """
  wire [WIDTH*LANES:0] payload = {out_last, out_lanes};
  `HOLDS(out_valid, out_ready, payload)
"""
CONTROL = """
  wire [33:0] answer = {rdata, rresp};
  `HOLDS(rvalid, rready, answer)
  `HOLDS(bvalid, bready, bresp)
  always_ff @(posedge clock) if (has_past && !$past(reset)) begin
    // Each answer follows its own request.
    if (bvalid && !$past(bvalid)) assert ($past(awready && wready));
    if (rvalid && !$past(rvalid)) assert ($past(arvalid && arready));
    if (awready) assert ($past(awvalid && wvalid) && !bvalid);
  end
"""


def copy(given: int32[64], found: int32[64]):
    for n in range(64):
        found[n] = given[n]


def proves(folder, name, properties, parameters, edit=lambda text: text):
    name = f"copy_axi_{name}"
    text = allo.customize(copy).build("verilog", interface="axi").modules[name]
    (folder / "module.sv").write_text(
        edit(text).replace("endmodule", f"{COMMON}{properties}endmodule")
    )
    settings = "".join(f" -chparam {key} {value}" for key, value in parameters.items())
    script = f"read -formal module.sv\nhierarchy -top {name}{settings}\nprep"
    # Z3 is far quicker on a whole problem in bit vectors than on an incremental one.
    engine = "smtbmc --unroll --nopresat z3 -- --noincr --logic QF_BV"
    (folder / "proof.sby").write_text(
        f"[options]\nmode prove\ndepth 4\n[engines]\n{engine}\n"
        f"[script]\n{script}\n[files]\nmodule.sv\n"
    )
    tools = {"yosys": "yosys", "smtbmc": "yosys-smtbmc", "witness": "yosys-witness"}
    options = [f"--{option}=yowasp-{tool}" for option, tool in tools.items()]
    log = subprocess.run(
        ["yowasp-sby", *options, "-f", "proof.sby"], cwd=folder, capture_output=True, text=True
    ).stdout
    assert "DONE (PASS" in log or "failed assertion" in log, log
    return "DONE (PASS" in log


@pytest.mark.parametrize(
    "name, properties, parameters",
    [
        ("requests", REQUESTS, {"CLIENTS": 2, "ARRAYS": 2, "LANE_BITS": 2}),
        ("requests", REQUESTS, {"CLIENTS": 2, "ARRAYS": 1, "LANE_BITS": 6}),
        ("aligner", ALIGNER, {"LANE_BITS": 2, "WIDTH": 9}),
        ("control", CONTROL, {"WORDS": 2, "PHASES": 2}),
    ],
    ids=["narrow addresses", "wide addresses", "written beats", "control"],
)
def test_the_handshake_rules_hold(name, properties, parameters, tmp_path):
    assert proves(tmp_path, name, properties, parameters)


def test_a_beat_that_is_withdrawn_is_found(tmp_path):
    def withdraws(text):
        return text.replace("emits | out_valid & ~out_ready", "emits")

    assert not proves(tmp_path, "aligner", ALIGNER, {"WIDTH": 9}, withdraws)
