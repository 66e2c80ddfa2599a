//! `cargo bench [-- WORD]`: sansmcp, rmcp and a floor against one canned server, each in its own
//! process. A word picks the rows whose names have it. Needs Linux and valgrind.

mod clients;
#[path = "../../adapters/examples/tokio/reqwest_host/http.rs"]
mod reqwest_http;
mod server;
#[cfg(feature = "https")]
mod tls;

use server::Stock;
use std::env;
use std::process::Command;

const ROUNDS: usize = 5;
#[cfg(feature = "https")]
const SECURE: &str = "json-over-tls";
const SMALL: Stock = Stock {
    text_bytes: 2,
    tools: 0,
    pages: 1,
};

#[derive(Clone, Copy)]
struct Work {
    name: &'static str,
    /// Which of our clients does it.
    ours: &'static str,
    /// The path of a URL; empty for stdio.
    path: &'static str,
    stock: Stock,
    in_flight: usize,
    /// For a timed round, and for the shorter of the two counted runs.
    repeats: (usize, usize),
}

const CALL: Work = Work {
    name: "small call, stdio, blocking",
    ours: "blocking",
    path: "",
    stock: SMALL,
    in_flight: 1,
    repeats: (20_000, 1000),
};
const OVER_HTTP: Work = Work {
    repeats: (5000, 500),
    ..CALL
};
const TOOLS: Work = Work {
    name: "listing 1,000 tools",
    stock: Stock {
        tools: 1000,
        ..SMALL
    },
    repeats: (30, 2),
    ..CALL
};
const TEXT: Work = Work {
    name: "a 64 MiB text result, blocking",
    stock: Stock {
        text_bytes: 64 << 20,
        ..SMALL
    },
    repeats: (1, 0),
    ..CALL
};
const OVERLAPPING: Work = Work {
    name: "64 in flight, stdio, smol",
    ours: "smol",
    in_flight: 64,
    repeats: (1500, 20),
    ..CALL
};

const COMPARED: &[Work] = &[
    CALL,
    Work {
        name: "small call, stdio, hosted",
        ours: "hosted",
        ..CALL
    },
    Work {
        name: "small call, stdio, smol",
        ours: "smol",
        ..CALL
    },
    OVERLAPPING,
    Work {
        name: "small call, HTTP JSON, blocking",
        path: "json",
        ..OVER_HTTP
    },
    Work {
        name: "small call, HTTP SSE, blocking",
        path: "sse",
        ..OVER_HTTP
    },
    Work {
        name: "small call, HTTP JSON, smol",
        path: "json",
        ours: "smol",
        ..OVER_HTTP
    },
    Work {
        name: "small call, HTTP SSE, smol",
        path: "sse",
        ours: "smol",
        ..OVER_HTTP
    },
    Work {
        name: "small call, HTTP JSON, hosted",
        path: "json",
        ours: "hosted",
        ..OVER_HTTP
    },
    #[cfg(feature = "https")]
    Work {
        name: "small call, HTTPS, blocking",
        path: SECURE,
        ..OVER_HTTP
    },
    #[cfg(feature = "https")]
    Work {
        name: "small call, HTTPS, smol",
        path: SECURE,
        ours: "smol",
        ..OVER_HTTP
    },
    TOOLS,
    TEXT,
    Work {
        name: "a 64 MiB text result, smol",
        ours: "smol",
        ..TEXT
    },
];

/// Each gives the work at a scale of 1 and of 10.
const SCALED: [fn(usize) -> Work; 5] = [
    |scale| Work {
        name: "scaling: message size, from 1 MiB",
        stock: Stock {
            text_bytes: scale << 20,
            ..SMALL
        },
        repeats: (0, 2),
        ..CALL
    },
    |scale| Work {
        name: "scaling: tools, from 1,000",
        stock: Stock {
            tools: 1000 * scale,
            ..SMALL
        },
        ..TOOLS
    },
    |scale| Work {
        name: "scaling: pages, from 100",
        stock: Stock {
            tools: 5,
            pages: 100 * scale,
            ..SMALL
        },
        ..TOOLS
    },
    |scale| Work {
        name: "scaling: calls in flight, from 500",
        in_flight: 500 * scale,
        repeats: (0, 3),
        ..OVERLAPPING
    },
    |scale| Work {
        name: "scaling: servers in a group, from 10",
        ours: "group",
        stock: Stock { tools: 20, ..SMALL },
        in_flight: 10 * scale,
        repeats: (0, 1),
        ..CALL
    },
];

/// What rmcp has no counterpart of.
const ALONE: [Work; 3] = [
    Work {
        name: "small call, the bare ClientState",
        ours: "machine",
        repeats: (200_000, 1000),
        ..CALL
    },
    Work {
        name: "a search index of 1,000 tools",
        ours: "index",
        repeats: (20, 0),
        ..CALL
    },
    Work {
        name: "a search over 1,000 tools",
        ours: "search",
        repeats: (2000, 50),
        ..CALL
    },
];

struct Bench {
    program: String,
    http: std::net::SocketAddr,
    /// With its certificate.
    #[cfg(feature = "https")]
    https: (std::net::SocketAddr, String),
}

impl Bench {
    /// Runs a client, under a tool of valgrind's if one is named. Gives all that it printed.
    fn run(&self, tool: &[&str], client: &str, work: Work, repeats: usize) -> String {
        let Stock {
            text_bytes,
            tools,
            pages,
        } = work.stock;
        let server = match work.path {
            "" => {
                vec![
                    self.program.clone(),
                    "serve".into(),
                    text_bytes.to_string(),
                    tools.to_string(),
                    pages.to_string(),
                ]
            }
            #[cfg(feature = "https")]
            SECURE => vec![format!("https://{}/json", self.https.0)],
            path => vec![format!("http://{}/{path}", self.http)],
        };
        let words = [tool, &[&self.program, "client", client]].concat();
        let numbers = [tools, work.in_flight, repeats].map(|number| number.to_string());
        let mut command = Command::new(words[0]);
        #[cfg(feature = "https")]
        command.env(tls::CERTIFICATE, &self.https.1);
        let output = command
            .args(&words[1..])
            .args(numbers)
            .args(server)
            .output()
            .expect("valgrind is installed");
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).replace(',', "");
        assert!(
            output.status.success(),
            "{client} failed on {}: {printed}",
            work.name
        );
        printed
    }

    /// What one repeat adds to the figure after `label`: the difference of two runs, so that starting up cancels out.
    fn count(&self, tool: &[&str], label: &str, client: &str, work: Work) -> f64 {
        let [short, long] = [1, 3]
            .map(|times| figure(&self.run(tool, client, work, times * work.repeats.1), label));
        (long - short) / (2 * work.repeats.1) as f64
    }

    fn instructions(&self, client: &str, work: Work) -> f64 {
        let profile = format!(
            "--callgrind-out-file={}/callgrind.{client}",
            env!("CARGO_TARGET_TMPDIR")
        );
        self.count(
            &["valgrind", "--tool=callgrind", &profile],
            "Collected :",
            client,
            work,
        )
    }

    fn measure_alone(&self, work: Work) {
        let mut times = [(); ROUNDS]
            .map(|()| figure(&self.run(&[], work.ours, work, work.repeats.0), "seconds:"));
        times.sort_by(f64::total_cmp);
        let each = times[ROUNDS / 2] / work.repeats.0 as f64;
        let row = |measure: &str, figure: f64| {
            println!("| {} | {measure} | {figure:.0} | | | |", work.name)
        };
        if work.repeats.1 == 0 {
            return row("milliseconds", 1000.0 * each);
        }
        row("a second", 1.0 / each);
        row("instructions", self.instructions(work.ours, work));
    }

    fn compare(&self, work: Work) {
        let clients = [work.ours, "rmcp", "floor"];
        let rounds: Vec<_> = (0..ROUNDS)
            .map(|_| clients.map(|client| self.run(&[], client, work, work.repeats.0)))
            .collect();
        let median = |label: &str| {
            [0, 1, 2].map(|client| {
                let mut figures: Vec<f64> = rounds
                    .iter()
                    .map(|round| figure(&round[client], label))
                    .collect();
                figures.sort_by(f64::total_cmp);
                figures[ROUNDS / 2]
            })
        };
        let row = |measure: &str, [ours, rmcp, floor]: [f64; 3], gain: f64| {
            println!(
                "| {} | {measure} | {ours:.0} | {rmcp:.0} | {floor:.0} | {gain:.1}x |",
                work.name
            );
        };
        let cost =
            |measure: &str, figures: [f64; 3]| row(measure, figures, figures[1] / figures[0]);
        if work.repeats.1 == 0 {
            cost(
                "milliseconds",
                median("seconds:").map(|seconds| 1000.0 * seconds),
            );
            return cost("peak MiB", median("VmHWM:").map(|kib| kib / 1024.0));
        }
        let rates =
            median("seconds:").map(|seconds| (work.repeats.0 * work.in_flight) as f64 / seconds);
        row("a second", rates, rates[0] / rates[1]);
        cost(
            "instructions",
            clients.map(|client| self.instructions(client, work) / work.in_flight as f64),
        );
        if work.name == CALL.name {
            cost(
                "allocations",
                clients.map(|client| {
                    self.count(
                        &["valgrind", "--undef-value-errors=no"],
                        "total heap usage:",
                        client,
                        work,
                    )
                }),
            );
        }
    }
}

fn figure(printed: &str, label: &str) -> f64 {
    printed
        .split(label)
        .nth(1)
        .and_then(|rest| rest.split_whitespace().next()?.parse().ok())
        .unwrap_or_else(|| panic!("no {label} in {printed}"))
}

fn main() -> std::io::Result<()> {
    let args: Vec<String> = env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let number = |at: usize| args[at].parse::<usize>().unwrap();
    match args.first().map_or("", String::as_str) {
        "serve" => server::on_stdio(Stock {
            text_bytes: number(1),
            tools: number(2),
            pages: number(3),
        })?,
        "client" => {
            let job = clients::Job {
                lists: number(2) > 0,
                in_flight: number(3),
                repeats: number(4),
                server: args[5..].into(),
            };
            let elapsed = match &*args[1] {
                "blocking" => clients::blocking(&job),
                "smol" => clients::smol(&job),
                "hosted" => clients::hosted(&job),
                "group" => clients::group(&job),
                "machine" => clients::machine(&job),
                "index" => clients::search(&job, true),
                "search" => clients::search(&job, false),
                "rmcp" => clients::rmcp(&job),
                _ => clients::floor(&job),
            };
            println!(
                "seconds: {}\n{}",
                elapsed.as_secs_f64(),
                std::fs::read_to_string("/proc/self/status")?
            );
        }
        word => {
            let bench = Bench {
                program: env::current_exe()?.to_string_lossy().into(),
                http: server::on_http(SMALL, |socket| socket)?,
                #[cfg(feature = "https")]
                https: {
                    let (certificate, accept) = tls::acceptor();
                    (server::on_http(SMALL, accept)?, certificate)
                },
            };
            println!(
                "| Work | Measure | sansmcp | rmcp | Floor | Gain |\n| --- | --- | ---: | ---: | ---: | ---: |"
            );
            COMPARED
                .iter()
                .copied()
                .filter(|work| work.name.contains(word))
                .for_each(|work| bench.compare(work));
            for work in ALONE.into_iter().filter(|work| work.name.contains(word)) {
                bench.measure_alone(work);
            }
            for work in SCALED
                .into_iter()
                .filter(|work| work(1).name.contains(word))
            {
                let [small, large] =
                    [1, 10].map(|scale| bench.instructions(work(1).ours, work(scale)));
                println!(
                    "{}: ten times as much takes {:.1}x the instructions",
                    work(1).name,
                    large / small
                );
            }
        }
    }
    Ok(())
}
